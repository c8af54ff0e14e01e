"""The data of an app, apart from the methods that run it, so that the compiler can import it."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, Self

from pydantic import Field, JsonValue, model_validator

from onceward.app.agent import Agent
from onceward.app.base import AnyPath, AppModel, LenientEnum
from onceward.app.features import AppConfigurations
from onceward.app.guardrail import AnyGuardrail
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.memory_store import MemoryStore
from onceward.app.namespace import AppNamespace
from onceward.app.prompt import Prompt
from onceward.app.shorthands import SHORTHANDS, expanded
from onceward.app.tool_list import ListedTool
from onceward.app.variable import AppVariable
from onceward.definition.settings import (
    Budgets,
    EffectSettings,
    Name,
    RateLimits,
    RoutingSettings,
    SessionSettings,
    TimeZone,
)

CONFIG_FILE = "application.config.json"

Lifespan = Callable[[Any], AbstractAsyncContextManager[Any]]


class OrchestratorType(LenientEnum):
    """Who hands out tasks among several agents: a model, or an orchestrator of your own."""

    SUPERVISOR = "SUPERVISOR"
    CUSTOM_SUPERVISOR = "CUSTOM_SUPERVISOR"


class AppFields(AppModel):
    """`App` says what each field means."""

    name: Name = "App"
    id: Name | None = None
    description: str | None = None
    orchestrationType: OrchestratorType | None = None
    ai_model: LlmModel | None = None
    prompt: Prompt | None = None
    agents: list[Agent] = Field(default=[])
    tools: list[ListedTool] = Field(default=[])
    tool_libraries: list[AnyPath] = Field(default=[])
    memory_stores: list[MemoryStore] = Field(default=[])
    app_namespaces: list[AppNamespace] = Field(default=[])
    app_variables: list[AppVariable] = Field(default=[])
    app_configuration: AppConfigurations | None = None
    lifespan: Lifespan | None = Field(default=None, exclude=True)
    timezone: TimeZone = "UTC"
    session: SessionSettings = Field(default_factory=SessionSettings)
    effects: EffectSettings = Field(default_factory=EffectSettings)
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    rate_limits: RateLimits = Field(default_factory=RateLimits)

    budgets: Budgets = Field(default_factory=Budgets)
    guardrails: list[AnyGuardrail] = Field(default=[])

    app_icon: Icon | None = None
    status: str | None = None
    label: str | None = None
    is_realtime: bool = False
    versionName: str | None = None
    versionInfo: JsonValue = None
    env: str | list[str] | None = None

    _shorthands = SHORTHANDS
    _aliases: ClassVar[dict[str, str]] = {}
    """Other names of fields, which the compatibility package fills in."""

    @model_validator(mode="wrap")
    @classmethod
    def _expand_shorthands(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        for alias, field in cls._aliases.items() if isinstance(data, dict) else ():
            if alias in data and field not in data:
                data = {field if key == alias else key: value for key, value in data.items()}
        app = validate(expanded(data, "ai_model"))
        # Summaries cost model calls, so only `model=` switches them on by default.
        is_given_model = isinstance(data, dict) and (
            data.get("model") or any(agent._was_given_model for agent in app.agents)
        )
        if is_given_model and "summarize" not in app.session.model_fields_set:
            app.session = app.session.model_copy(update={"summarize": True})
        return app
