"""An app's `AppConfigurations`, as fields of its definition."""

from pydantic.alias_generators import to_snake

from agent_core.types import Json
from agent_runtime.definition import Fillers
from agent_runtime.providers import Env
from agent_runtime.settings import AttachmentLimits
from agenticai_core.designtime.models import App, AppConfigurations, FillerMessageMode
from agenticai_core.designtime.models.llm_model import seconds
from agenticai_core.designtime.team import model_of


def features_of(app: App, env: Env) -> Json:
    config = app.app_configuration or AppConfigurations()
    limits: Json = {to_snake(key): value for key, value in (config.attachments or {}).items()}
    return {
        "streaming": config.streaming,
        "attachments": AttachmentLimits(**limits),
        "fillers": _fillers(app, config, env),
    }


def _fillers(app: App, config: AppConfigurations, env: Env) -> Fillers | None:
    if not (rule := config.filler_messages) or not rule.enabled:
        return None
    source: Json = {}
    if rule.mode is FillerMessageMode.STATIC and rule.static_config:
        source = {"messages": tuple(each["value"] for each in rule.static_config.messages)}
    elif dynamic := rule.dynamic_config:
        llm = dynamic.llm_model or app.ai_model
        source = {
            "model": llm and model_of(llm, env),
            "model_timeout": seconds(dynamic.llm_timeout),
            "context_window": dynamic.context_window,
        }
    return Fillers(
        initial_delay_ms=rule.initial_delay,
        interval_ms=rule.interval_duration,
        max_count=rule.max_message_count,
        **source,
    )
