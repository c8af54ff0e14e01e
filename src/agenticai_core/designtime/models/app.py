"""An app: its agents, and all that they share."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import orjson
from pydantic import Field, JsonValue

from agent_runtime import AgentRuntime
from agent_runtime.options import RuntimeOptions
from agent_runtime.settings import (
    Budgets,
    EffectSettings,
    Name,
    RateLimits,
    RoutingSettings,
    SessionSettings,
    TimeZone,
)
from agenticai_core.designtime.models.agent import Agent
from agenticai_core.designtime.models.app_configuration import AppConfigurations
from agenticai_core.designtime.models.app_namespace import AppNamespace
from agenticai_core.designtime.models.app_variable import AppVariable
from agenticai_core.designtime.models.base import AnyPath, Choice, Model
from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from agenticai_core.designtime.models.guardrail import AnyGuardrail
from agenticai_core.designtime.models.icon import Icon
from agenticai_core.designtime.models.llm_model import LlmModel
from agenticai_core.designtime.models.memory_store import MemoryStore
from agenticai_core.designtime.models.prompt import Prompt
from agenticai_core.designtime.models.tool import AnyTool, ListedTool

if TYPE_CHECKING:
    from agenticai_core.runtime.agents.abstract_agent import AnyAgent

CONFIG_FILE = "application.config.json"

Lifespan = Callable[[Any], AbstractAsyncContextManager[Any]]


started: ContextVar[list[Any]] = ContextVar("onceward_started")
"""While a command has set this, `start` serves nothing, and only adds its program here."""


class OrchestratorType(Choice):
    SUPERVISOR = "SUPERVISOR"
    CUSTOM_SUPERVISOR = "CUSTOM_SUPERVISOR"


class App(Model):
    name: Name
    id: Name | None = None
    """Keys the app's stored data. Without one, its name does."""
    description: str | None = None
    orchestrationType: OrchestratorType | None = None
    ai_model: LlmModel | None = None
    prompt: Prompt | None = None
    """For whoever hears the user, if that has none of its own."""
    agents: list[Agent] = Field(default=[])
    tools: list[ListedTool] = Field(default=[])
    """Tools that no agent need list: those that the host invokes, or that other tools lean on."""
    tool_libraries: list[AnyPath] = Field(default=[])
    """`config.yml` files, whose tools agents can list with the type `toolLibrary`."""
    memory_stores: list[MemoryStore] = Field(default=[])
    app_namespaces: list[AppNamespace] = Field(default=[])
    app_variables: list[AppVariable] = Field(default=[])
    app_configuration: AppConfigurations | None = None
    lifespan: Lifespan | None = Field(default=None, exclude=True)
    """Given the variables, and entered once where tools run. Its value is their `deps`."""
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

    async def runtime(
        self,
        orchestrator_cls: "AnyAgent | None" = None,
        *,
        agents: "Iterable[AnyAgent]" = (),
        **options: Unpack[RuntimeOptions],
    ) -> AgentRuntime:
        """The app, ready to talk to. An AgentRuntimeError lists all that is wrong with it.

        Each of `agents` answers in place of the model-driven agent of its name.
        """
        from agenticai_core.designtime.compiler import Program

        definition = Program(self, orchestrator_cls, tuple(agents)).compiled(options)
        return await AgentRuntime.create(config=definition, **options)

    def start(
        self,
        orchestrator_cls: "AnyAgent | None" = None,
        custom_tools: Iterable[AnyTool] | None = None,
        host: str = "127.0.0.1",
        port: int = 8080,
        *,
        agents: "Iterable[AnyAgent]" = (),
        **options: Unpack[RuntimeOptions],
    ) -> None:
        """Serve the app over HTTP and MCP until it is stopped.

        `custom_tools`, such as `ToolsRegistry`, are served besides those that its agents list.
        """
        from agenticai_core.designtime.compiler import Program

        listed = {tool.name for agent in self.agents for tool in (*agent.tools, *self.tools)}
        more = App(name=self.name, tools=list(custom_tools or ())).tools  # type: ignore[arg-type]
        tools = [*self.tools, *(tool for tool in more if tool.name not in listed)]
        program = Program(self.model_copy(update={"tools": tools}), orchestrator_cls, tuple(agents))
        if (asking := started.get(None)) is not None:
            asking.append(program)
            return
        from agenticai_core.runtime.serving import serve

        asyncio.run(serve(program.compiled(options), host, port, **options))

    def save(
        self,
        filepath: str | PathLike[str] = CONFIG_FILE,
        versionInfo: JsonValue = None,
        env: str | Mapping[str, str] | None = None,
    ) -> Path:
        """Write the app as JSON, with each tool spelled out in full and with no secret.

        `env` names an environment. Of a mapping of variables, only the names are written.
        """
        from agenticai_core.designtime.compiler import saved

        about = {
            "versionInfo": versionInfo,
            "env": sorted(env) if isinstance(env, Mapping) else env,
        }
        document = saved(self) | {name: value for name, value in about.items() if value}
        path = Path(filepath) / CONFIG_FILE if Path(filepath).is_dir() else Path(filepath)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2) + b"\n")
        return path


class AppBuilder(Builder):
    set_name = Sets[str]()
    set_id = Sets[str]()
    set_description = Sets[str]()
    set_orchestrator_type = Sets[OrchestratorType | str]("orchestrationType")
    set_ai_model = Sets[LlmModel]()
    set_prompt = Sets[Prompt]()
    set_agents = Sets[Sequence[Agent]]()
    set_agent = Adds[Agent]("agents")
    set_memory_stores = Sets[Sequence[MemoryStore]]()
    set_memory_store = Adds[MemoryStore]("memory_stores")
    set_app_namespaces = Sets[Sequence[AppNamespace]]()
    set_app_namespace = Adds[AppNamespace]("app_namespaces")
    set_app_variables = Sets[Sequence[AppVariable]]()
    set_app_variable = Adds[AppVariable]("app_variables")
    set_app_configuration = Sets[AppConfigurations]()
    set_app_icon = Sets[Icon]()
    set_lifespan = Sets[Lifespan]()
