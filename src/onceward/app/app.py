"""An app: its agents, and all that they share."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import orjson
from pydantic import Field, JsonValue

from onceward.app.agent import Agent
from onceward.app.base import AnyPath, AppModel, LenientEnum
from onceward.app.features import AppConfigurations
from onceward.app.guardrail import AnyGuardrail
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.memory_store import MemoryStore
from onceward.app.namespace import AppNamespace
from onceward.app.prompt import Prompt
from onceward.app.tool import AnyTool, ListedTool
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
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.runtime import Runtime

if TYPE_CHECKING:
    from onceward.app.custom.agent import AnyAgent

CONFIG_FILE = "application.config.json"

Lifespan = Callable[[Any], AbstractAsyncContextManager[Any]]


started: ContextVar[list[Any]] = ContextVar("onceward_started")
"""While a command has set this, `start` serves nothing, and only adds its program here."""


class OrchestratorType(LenientEnum):
    SUPERVISOR = "SUPERVISOR"
    CUSTOM_SUPERVISOR = "CUSTOM_SUPERVISOR"


class App(AppModel):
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
    ) -> Runtime:
        """The app, ready to talk to. An OncewardError lists all that is wrong with it.

        Each of `agents` answers in place of the model-driven agent of its name.
        """
        from onceward.app.compile.program import Program

        definition = Program(self, orchestrator_cls, tuple(agents)).compiled(options)
        return await Runtime.create(config=definition, **options)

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
        from onceward.app.compile.program import Program

        listed = {tool.name for agent in self.agents for tool in (*agent.tools, *self.tools)}
        more = App(name=self.name, tools=list(custom_tools or ())).tools  # type: ignore[arg-type]
        tools = [*self.tools, *(tool for tool in more if tool.name not in listed)]
        program = Program(self.model_copy(update={"tools": tools}), orchestrator_cls, tuple(agents))
        if (asking := started.get(None)) is not None:
            asking.append(program)
            return
        from onceward.mcp.serving import serve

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
        from onceward.app.compile.program import saved

        about = {
            "versionInfo": versionInfo,
            "env": sorted(env) if isinstance(env, Mapping) else env,
        }
        document = saved(self) | {name: value for name, value in about.items() if value}
        path = Path(filepath) / CONFIG_FILE if Path(filepath).is_dir() else Path(filepath)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2) + b"\n")
        return path
