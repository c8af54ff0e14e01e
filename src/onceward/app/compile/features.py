"""Compiling an app's `AppConfigurations` into fields of its definition."""

from urllib.parse import urlsplit

from pydantic.alias_generators import to_snake

from onceward._base.json_values import Json
from onceward.agents.dispatch import CODED_TIMEOUT
from onceward.agents.remote_agent import RemoteAgent
from onceward.app.agent import Agent
from onceward.app.app_fields import AppFields
from onceward.app.features import AppConfigurations, FillerMessageMode
from onceward.app.llm_model import seconds
from onceward.app.variable import FROM_ENVIRONMENT, reference_in, resolved
from onceward.definition.settings import AttachmentLimits
from onceward.definition.specs import Fillers
from onceward.definition.variables import Env
from onceward.errors import config_error

EXTERNAL_KEY = "EXTERNAL_AGENT_API_KEY"


def features_of(app: AppFields, env: Env) -> Json:
    """Return the definition's `streaming`, `attachments` and `fillers` fields."""
    config = app.app_configuration or AppConfigurations()
    limits: Json = {to_snake(key): value for key, value in (config.attachments or {}).items()}
    return {
        "streaming": config.streaming,
        "attachments": AttachmentLimits(**limits),
        "fillers": _fillers(app, config, env),
    }


def external_workers(app: AppFields) -> list[Agent]:
    """Return a list with the worker that stands for the external agent, or an empty list."""
    given = app.app_configuration.external_agent if app.app_configuration else None
    if not given or not given.get("enabled", True):
        return []
    name = given.get("name", "External")
    return [Agent(name=name, description=given.get("description"), tools=[f"{name}_approval"])]


def external_of(app: AppFields, env: Env) -> RemoteAgent:
    """Return the client for the app's external agent, or raise if it is not fully configured."""
    given = (app.app_configuration and app.app_configuration.external_agent) or {}
    url, key = resolved(given.get("endpoint", ""), env), resolved(given.get("api_key", ""), env)
    if not url or key is None:
        raise config_error(
            ["external_agent needs an endpoint, and any variable that it names set."]
        )
    if not urlsplit(url).path.endswith("/execute"):
        url = f"{url.rstrip('/')}/runs/execute"
    timeout = min(seconds(given.get("timeout", 60)), CODED_TIMEOUT - 1)
    return RemoteAgent(external_workers(app)[0].name, url, key, timeout)


def without_key(config: AppConfigurations | None) -> AppConfigurations | None:
    """Replace an external agent's literal key with a reference, so that it is not saved."""
    if not (config and (agent := config.external_agent)) or reference_in(
        agent.get("api_key", "$env.X")
    ):
        return config
    referring = agent | {"api_key": FROM_ENVIRONMENT + EXTERNAL_KEY}
    return config.model_copy(update={"external_agent": referring})


def _fillers(app: AppFields, config: AppConfigurations, env: Env) -> Fillers | None:
    if not (rule := config.filler_messages) or not rule.enabled:
        return None
    source: Json = {}
    if rule.mode is FillerMessageMode.STATIC and rule.static_config:
        source = {"messages": tuple(each["value"] for each in rule.static_config.messages)}
    elif dynamic := rule.dynamic_config:
        llm = dynamic.llm_model or app.ai_model
        source = {
            "model": llm and llm.resolve(env),
            "model_timeout": seconds(dynamic.llm_timeout),
            "context_window": dynamic.context_window,
        }
    return Fillers(
        initial_delay_ms=rule.initial_delay,
        interval_ms=rule.interval_duration,
        max_count=rule.max_message_count,
        **source,
    )
