"""`Runtime`: one app's conversations. Keep one, and share it between tasks."""

import asyncio
import inspect
import threading
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

from onceward._base.clock import clock_from
from onceward._base.json_values import Json, copied
from onceward._base.lifespan import Lifespan
from onceward._base.logs import log
from onceward.agents.dispatch import AgentDispatcher
from onceward.agents.fillers import fill
from onceward.agents.guarded_step import GuardedStep
from onceward.context import Services, TurnContext
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.guards.pipeline import GuardPipeline
from onceward.memory.records import StoredMemory
from onceward.policies.admission import Admission
from onceward.policies.attachments import AttachmentService
from onceward.policies.budgets import StoredSpending
from onceward.policies.guardrails import Guardrails
from onceward.policies.limits import Limits
from onceward.results import Result, StreamEvent
from onceward.runtime import options as given
from onceward.runtime.conversation import Calls, Listener, Streams
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.outside import screened
from onceward.runtime.staff import Staff
from onceward.search.tool_retrieval import LexicalRetriever
from onceward.session.leases import Leases
from onceward.store.database import Database, unavailable
from onceward.store.rates import StoredRateLimiter
from onceward.store.tokens import Tokens
from onceward.tools import lifecycle
from onceward.tracing import Tracing
from onceward.turn import result as report
from onceward.turn.engine import Engine
from onceward.turn.loop import Turn
from onceward.turn.request import (
    Attachment,
    CallOptions,
    Input,
    check_name,
    check_session_id,
    checked,
    checked_attachments,
)

SWEEP_EVERY_MS = 60_000
TIME_FOR_LATE_RESULTS = 5.0
"""Seconds that `dispose` waits for work that has outlived its turn."""


class Runtime(Calls[Coroutine[Any, Any, Result]], Staff):
    def __init__(
        self, definition: Definition, database: Database, tokens: Tokens, options: RuntimeOptions
    ) -> None:
        """Use `create`."""
        now, guards = clock_from(options.get("now")), GuardPipeline(definition)
        limiter = options.get("rate_limiter") or StoredRateLimiter(database, now)
        limits = Limits(definition.rate_limits, limiter)
        retriever = options.get("retriever") or LexicalRetriever()
        self._offered = guards.offered()
        self._attaching = attaching = AttachmentService(definition, database, now)
        guardrails = Guardrails(definition.checks)
        team = AgentDispatcher(
            definition, self._offered, retriever, limits, attaching, database, now
        )
        self._hides_thoughts = "answer" in guardrails.stages
        is_budgeted = definition.budgets.has("tokens", "cost")
        self._engine = Engine(
            definition=definition,
            guards=guards,
            speaker=GuardedStep(team, guardrails, definition) if definition.checks else team,
            gate=Admission(limits, attaching, guardrails),
            database=database,
            leases=Leases(database, definition.session),
            tokens=tokens,
            services=Services(
                memory=StoredMemory(database, definition.stores, now),
                variables=definition.variables,
                secrets=definition.secrets,
                deps=options.get("deps"),
                timezone=definition.timezone,
                debug=options.get("debug", False),
                spending=StoredSpending(definition, database, now) if is_budgeted else None,
                now=now,
            ),
            now=now,
        )
        self._lifespan = Lifespan()
        self._tracing = Tracing(given.variables(options))
        self._on_event = options.get("on_event")
        self._turns = set()
        self._watchers: list[Listener] = []
        self._swept_at = 0
        self._disposal: asyncio.Task[None] | None = None
        self.stream = Streams(self._begin)

    @classmethod
    async def create(
        cls,
        *,
        config: Mapping[str, Any] | Definition | None = None,
        config_yml: str | bytes | None = None,
        config_path: str | PathLike[str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> Self:
        """Load one config and open the store, or raise an OncewardError that says why not."""
        given.check(options)
        if sum(source is not None for source in (config, config_yml, config_path)) != 1:
            raise config_error(["Give exactly one of config, config_yml and config_path."])
        if not isinstance(config, Definition):
            from onceward.config.loader import load

            config = load(config, config_yml, config_path, options)
        definition, tokens = given.applied(config, options), given.tokens(options)
        try:
            definition = replace(definition, tools=await lifecycle.opened(definition.tools))
            database = await given.database(options, definition)
        except BaseException:
            await lifecycle.close(definition.tools)
            raise
        runtime = cls(definition, database, tokens, options)
        try:
            runtime._tracing.check()
            if definition.lifespan and options.get("deps") is None:
                runtime._engine.services.deps = await runtime._lifespan.enter(definition.lifespan())
        except BaseException:
            await runtime.dispose()
            raise
        return runtime

    async def upload(
        self,
        *,
        session_id: str,
        attachments: Sequence[Attachment | Path],
        user_id: str | None = None,
    ) -> list[Json]:
        """Keep files for an hour, for a `chat` to name. Gives each one's `id` and `name`."""
        files = [each for each in checked_attachments(attachments) if isinstance(each, Attachment)]
        user_id = None if user_id is None else check_name("user_id", user_id)
        screen = partial(screened, self._engine, check_session_id(session_id), user_id)
        return await self._attaching.upload(files, session_id, user_id, screen)

    def watch(self, listener: Listener) -> None:
        """Have every later event of every turn passed to `listener`, which must be quick."""
        self._watchers.append(listener)

    def list_tools(self) -> list[Json]:
        """The tools as the model sees them."""
        return [
            {
                "name": name,
                "title": (tool := self._engine.definition.tools[name]).title,
                "description": tool.description,
                "input_schema": copied(schema),
                "effect": tool.effect.value,
                "confirm": tool.needs_confirmation,
            }
            for name, schema in self._offered.items()
        ]

    def get_config(self) -> Json:
        """A copy of the definition, with its defaults and without its secrets."""
        source: Json = copied(self._engine.definition.source)
        return source

    def diagnostics(self) -> Json:
        """The state of each HTTP tool's circuit breaker, under `circuits`."""
        return {"circuits": {}} | self._engine.definition.diagnostics()

    async def dispose(self) -> None:
        """Refuse new calls, wait for the running ones, and close the store."""
        self._disposal = self._disposal or asyncio.create_task(self._wind_down())
        await asyncio.shield(self._disposal)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.dispose()

    async def _call(self, asked: Input, options: CallOptions) -> Result:
        turn = self._begin(asked, options, None)
        return await turn.result() if isinstance(turn, Turn) else turn

    def _begin(self, asked: Input, options: CallOptions, stream: Listener | None) -> Turn | Result:
        engine = self._engine
        try:
            request = checked(asked, options, engine.definition.secrets)
            if self._disposal:
                raise unavailable("the runtime has been disposed")
        except OncewardError as error:
            return report.turned_away(options, error)
        scope = TurnContext(
            session_id=request.session_id,
            request_id=request.id,
            user_id=request.user_id,
            token=request.token,
            services=engine.services,
            metadata=request.metadata,
            hides_thoughts=self._hides_thoughts,
            listeners=self._listeners(stream),
            streamed=stream is not None and engine.definition.streaming,
        )
        scope.trace = trace = self._tracing.begin(
            scope, engine.definition, type(asked).__name__.lower()
        )
        turn = Turn(engine, request, scope)
        if engine.definition.fillers and (stream or self._on_event):
            fill(engine.definition.fillers, engine.definition.agent.model, scope, turn.said)
        if trace:
            turn.task.add_done_callback(trace.end)
        self._turns.add(turn.task)
        turn.task.add_done_callback(self._turn_ended)
        return turn

    def _listeners(self, stream: Listener | None) -> tuple[Listener, ...]:
        every = stream, self._on_event and self._tell_host, *self._watchers
        return tuple(map(_on_this_loop, filter(None, every)))

    def _turn_ended(self, turn: "asyncio.Task[Result]") -> None:
        self._turns.discard(turn)
        if not turn.cancelled():
            self._sweep_if_due()

    def _sweep_if_due(self) -> None:
        if (now := self._engine.now()) - self._swept_at >= SWEEP_EVERY_MS and not self._disposal:
            self._swept_at = now
            self._engine.spawn(self.sweep())

    def _tell_host(self, event: StreamEvent) -> None:
        """The host's hook only watches: its faults and delays are not the turn's."""
        try:
            if self._on_event and inspect.iscoroutine(work := self._on_event(event)):
                self._engine.spawn(work)
        except Exception:
            log.exception("on_event failed")

    async def _wind_down(self) -> None:
        engine = self._engine
        await asyncio.gather(*self._turns, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_FOR_LATE_RESULTS):
                while engine.background:
                    await asyncio.gather(*engine.background, return_exceptions=True)
        engine.leases.stop()
        engine.tokens.close()
        engine.cache.clear()
        await lifecycle.close(engine.definition.tools)
        await self._lifespan.leave()
        await engine.database.close()
        await self._tracing.flush()


def engine_of(runtime: Runtime) -> Engine:
    """For the project's own servers. It is no part of the public interface."""
    return runtime._engine


def sweep_if_due(runtime: Runtime) -> None:
    """For a server, where data must expire on time even if nobody talks to it."""
    runtime._sweep_if_due()


def _on_this_loop(listener: Listener) -> Listener:
    """A blocking tool's thread can log too."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def listen(event: StreamEvent) -> None:
        if threading.get_ident() == thread:
            listener(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(listener, event)

    return listen
