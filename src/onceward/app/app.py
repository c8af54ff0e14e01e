"""`App`: an app's agents and settings, and the ways to run it."""

from collections.abc import Iterable, Mapping, Sequence
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

import orjson
from pydantic import JsonValue

from onceward._base.fast_loop import run_server
from onceward._base.opening import Opening
from onceward.app.agent import Agent
from onceward.app.app_fields import CONFIG_FILE, AppFields, Lifespan, OrchestratorType
from onceward.app.compile.program import Program
from onceward.app.compile.saving import saved
from onceward.app.custom.agent import AnyAgent
from onceward.app.features import AppConfigurations
from onceward.app.guardrail import Guardrail
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.memory_store import MemoryStore
from onceward.app.namespace import AppNamespace
from onceward.app.prompt import Prompt
from onceward.app.tool_list import AnyTool
from onceward.app.typed.model import Model
from onceward.app.variable import AppVariable
from onceward.definition.built_in_guardrails import BuiltInGuardrail
from onceward.definition.settings import (
    Budgets,
    EffectSettings,
    RateLimits,
    RoutingSettings,
    SessionSettings,
)
from onceward.runtime.blocking import SyncRuntime
from onceward.runtime.options import RuntimeOptions, with_worker
from onceward.runtime.runtime import Runtime

started: ContextVar[list[Program]] = ContextVar("onceward_started")
"""While a command has set this, `App.start` serves nothing, and only adds its program here."""


class App(AppFields):
    """An assistant: its agents, and all that they share.

    Args:
        name: The app's name. An app without one is deployed under the name of its folder.
        agents: With several, a supervisor hands the user's requests to them.
        model: `"provider:name"` or a `Model`, for the agents that name none of their own.
        instructions: The system prompt of whichever agent hears the user, if that has none.
        tools: Tools that no agent lists, for your own code to `invoke`.
        id: The key of the app's stored data. The default is the name.
        lifespan: A function from the app's variables to an async context manager. That is entered
            once where the tools run, and its value is their `Context.deps`.
        memory_stores: What the app remembers, for whom, and for how long.
        app_variables: Settings and secrets that tools read as `Context.env`.
        app_namespaces: Named groups of those variables.
        guardrails: Checks on messages, tool calls and answers.
        rate_limits: How many messages, model calls and tool calls a user may make.
        budgets: How many tokens, or how much money, a turn, a session or a user may spend.
        session: How long sessions last, and how much history a model is shown. If the app or an
            agent is given `model`, old messages are summarised unless this says otherwise.
        effects: How long the details of actions are kept.
        routing: How many tools a model is offered at once.
        timezone: The time zone of the date in prompts, and of daily budgets.
        tool_libraries: `config.yml` files whose tools agents can list with `LibraryTool`.
        app_configuration: Streaming, attachments, filler messages and an external agent.
        ai_model: A longer form of `model`, which is stored here.
        prompt: A longer form of `instructions`, which is stored here.

    Raises:
        pydantic.ValidationError: If an argument is unknown or wrong.
    """

    if TYPE_CHECKING:  # the arguments are wider than the fields that they become

        def __init__(
            self,
            *,
            name: str = "App",
            agents: Sequence[Agent] = (),
            model: str | Model | None = None,
            instructions: str | None = None,
            tools: Sequence[AnyTool] = (),
            id: str | None = None,
            description: str | None = None,
            lifespan: Lifespan | None = None,
            memory_stores: Sequence[MemoryStore] = (),
            app_variables: Sequence[AppVariable] = (),
            app_namespaces: Sequence[AppNamespace] = (),
            guardrails: Sequence[Guardrail | BuiltInGuardrail] = (),
            rate_limits: RateLimits = ...,
            budgets: Budgets = ...,
            session: SessionSettings = ...,
            effects: EffectSettings = ...,
            routing: RoutingSettings = ...,
            timezone: str = "UTC",
            tool_libraries: Sequence[str | PathLike[str]] = (),
            app_configuration: AppConfigurations | None = None,
            orchestrationType: OrchestratorType
            | Literal["SUPERVISOR", "CUSTOM_SUPERVISOR"]
            | None = None,
            ai_model: LlmModel | None = None,
            prompt: Prompt | None = None,
            app_icon: Icon | None = None,
            status: str | None = None,
            label: str | None = None,
            is_realtime: bool = False,
            versionName: str | None = None,
            versionInfo: JsonValue = None,
            env: str | list[str] | None = None,
        ) -> None: ...

    def open(
        self,
        orchestrator_cls: AnyAgent | None = None,
        *,
        agents: Iterable[AnyAgent] = (),
        **options: Unpack[RuntimeOptions],
    ) -> Opening[Runtime]:
        """Start the app in this process, as in `async with app.open() as runtime:`.

        You can also await it, and call the runtime's `dispose` yourself.

        Args:
            orchestrator_cls: An `AbstractOrchestrator` that takes the supervisor's place.
            agents: `AbstractAgent`s, each of which answers in place of the agent of its name.
            **options: The keys of `RuntimeOptions`, such as `database` and `deps`.

        Raises:
            OncewardError: CONFIG_INVALID lists every mistake in the app, and
                SESSION_STORE_UNAVAILABLE says why the database cannot be opened.
        """
        options = with_worker(options)
        return Opening(
            lambda: self.runtime(orchestrator_cls, agents=agents, **options), Runtime.dispose
        )

    def open_sync(
        self,
        orchestrator_cls: AnyAgent | None = None,
        *,
        agents: Iterable[AnyAgent] = (),
        **options: Unpack[RuntimeOptions],
    ) -> SyncRuntime:
        """Start the app for code that has no event loop. It takes and raises what `open` does.

        Returns:
            A runtime whose calls block, and that threads can share. Use it in a `with` block, or
            keep it for the life of the process.
        """
        return SyncRuntime(self.runtime(orchestrator_cls, agents=agents, **with_worker(options)))

    async def runtime(
        self,
        orchestrator_cls: AnyAgent | None = None,
        *,
        agents: Iterable[AnyAgent] = (),
        **options: Unpack[RuntimeOptions],
    ) -> Runtime:
        """Start the app, and return its runtime. It takes and raises what `open` does.

        Unlike `open`, it starts the worker only if one of the app's tools finishes later.
        """
        definition = Program(self, orchestrator_cls, tuple(agents)).compiled(options)
        return await Runtime.create(config=definition, **options)

    def start(
        self,
        orchestrator_cls: AnyAgent | None = None,
        custom_tools: Iterable[AnyTool] | str | None = None,
        host: str | int = "127.0.0.1",
        port: int = 8080,
        *,
        agents: Iterable[AnyAgent] = (),
        **options: Unpack[RuntimeOptions],
    ) -> None:
        """Serve the app over HTTP and MCP until it is stopped.

        You can leave out `custom_tools` by position too, as in `start(cls, "0.0.0.0", 9000)`.

        Args:
            orchestrator_cls: As for `open`, as are `agents` and the options.
            custom_tools: Tools to serve besides those that the agents list.
            host: The address to listen on. Any but a loopback address needs an API key.
            port: The port to listen on.

        Raises:
            OncewardError: If the app has a mistake, or the port is in use.
        """
        if isinstance(custom_tools, str):
            port = int(host) if str(host).isdecimal() else port
            host = custom_tools
            custom_tools = ()
        if not isinstance(host, str):
            raise TypeError(f'host must be an address such as "127.0.0.1", not {host!r}.')
        listed = {tool.name for agent in self.agents for tool in (*agent.tools, *self.tools)}
        more = App(name=self.name, tools=list(custom_tools or ())).tools
        tools = [*self.tools, *(tool for tool in more if tool.name not in listed)]
        program = Program(self.model_copy(update={"tools": tools}), orchestrator_cls, tuple(agents))
        if (asking := started.get(None)) is not None:
            asking.append(program)
            return
        from onceward.mcp.serving import serve

        run_server(serve(program.compiled(options), host, port, **options))

    def save(
        self,
        filepath: str | PathLike[str] = CONFIG_FILE,
        versionInfo: JsonValue = None,
        env: str | Mapping[str, str] | None = None,
    ) -> Path:
        """Write the app as JSON, with each tool spelled out in full and with no secret.

        Args:
            filepath: The file to write, or a folder for `application.config.json`.
            versionInfo: Any JSON to store with the app.
            env: An environment's name. Of a mapping of variables, only the names are written.

        Returns:
            The path of the file.

        Raises:
            OncewardError: CONFIG_INVALID if a tool has a mistake.
        """
        about = {
            "versionInfo": versionInfo,
            "env": sorted(env) if isinstance(env, Mapping) else env,
        }
        document = saved(self) | {name: value for name, value in about.items() if value}
        path = Path(filepath) / CONFIG_FILE if Path(filepath).is_dir() else Path(filepath)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(orjson.dumps(document, option=orjson.OPT_INDENT_2) + b"\n")
        return path
