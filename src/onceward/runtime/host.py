"""What an open app or ledger holds: its database, tools and lifespan, and the tasks at work."""

import asyncio
import inspect
import threading
import uuid
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from onceward._base.background import wait_for_tasks
from onceward._base.lifespan import Lifespan
from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import config_error
from onceward.ledger.due_effects import DueEffects
from onceward.ledger.worker import Worker
from onceward.results import StreamEvent
from onceward.runtime import options as given
from onceward.runtime.admin import Admin
from onceward.runtime.assembly import RuntimeParts, assemble
from onceward.runtime.conversation import Listener
from onceward.runtime.options import RuntimeOptions
from onceward.store.database import Sql, unavailable
from onceward.tools import lifecycle
from onceward.tracing import Tracing

SWEEP_EVERY_MS = 60_000
TIME_FOR_LATE_RESULTS = 5.0
"""Seconds that `close` waits for work that has outlived its call."""


class Host(Admin):
    """Opens and closes the parts that a `Runtime` and a `Ledger` work with."""

    def __init__(self, parts: RuntimeParts) -> None:
        self.parts = parts
        self.ledger = parts.engine.ledger
        self.secrets = parts.engine.definition.secrets
        self.tracing = Tracing(given.variables(parts.options))
        self.watchers: list[Listener] = []
        self._engine = parts.engine
        self._home_loop = asyncio.get_running_loop()
        self._lifespan = Lifespan()
        self._on_event = parts.options.get("on_event")
        self._tasks: set[asyncio.Task[Any]] = set()
        self.worker = Worker(DueEffects(self), self.sweep_if_due)
        self._swept_at = 0
        self._closing: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, definition: Definition, options: RuntimeOptions) -> Self:
        """Open the tools and the database, and enter the app's lifespan."""
        definition, tokens = given.applied(definition, options), given.tokens(options)
        for ignored in definition.ignored_options:
            warnings.warn(ignored, stacklevel=3)
        try:
            definition = replace(definition, tools=await lifecycle.opened(definition.tools))
            database = await given.database(options, definition)
        except BaseException:
            await lifecycle.close(definition.tools)
            raise
        host = cls(assemble(definition, database, tokens, options))
        try:
            host.tracing.check()
            if definition.lifespan and options.get("deps") is None:
                host._engine.services.deps = await host._lifespan.enter(definition.lifespan())
        except BaseException:
            await host.close()
            raise
        is_needed = any(tool.outlasts_a_turn for tool in definition.tools.values())
        if options.get("worker") or (options.get("worker") is None and is_needed):
            host.worker.start()
        return host

    async def close(self) -> None:
        """Refuse new calls, wait for the running ones, and close the tools and the database."""
        self._closing = self._closing or asyncio.create_task(self._wind_down())
        await wait_for_tasks([self._closing])
        if self._closing.done() and not self._closing.cancelled():
            self._closing.result()

    def track(self, task: "asyncio.Task[Any]") -> None:
        """Have `close` wait for a task."""
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def new_request(self, user_id: str | None, token: str | None) -> TurnContext:
        """Return the context of a call of the ledger. Raise if no tool can be run just now."""
        self.check_can_run_tools()
        return TurnContext(
            services=self._engine.services,
            session_id="",
            request_id=str(uuid.uuid4()),
            user_id=user_id,
            token=token,
            context={"userId": user_id, "sessionId": None, "appId": self.ledger.app_id},
            listeners=self.listeners(None),
        )

    def remembered_token(self, sql: Sql, session_uid: str) -> str | None:
        return self._engine.tokens.recall(sql, session_uid, self._engine.now())

    def check_can_run_tools(self) -> None:
        """Refuse a call before a tool fails on a closed client, which would read as `unknown`."""
        if self._closing:
            raise unavailable("the runtime has been disposed")
        if asyncio.get_running_loop() is self._home_loop:
            return
        advice = "Open and use the runtime in one event loop, or use app.open_sync()."
        if self._lifespan.has_ended:
            problem = "The app's lifespan ended with the event loop that opened this runtime."
            raise config_error([f"{problem} {advice}"])
        if self.parts.options.get("http_client"):
            problem = "The http_client belongs to the event loop that opened this runtime."
            raise config_error([f"{problem} {advice}"])
        self.worker.revive()

    def listeners(self, stream: Listener | None) -> tuple[Listener, ...]:
        every = stream, self._on_event and self._call_on_event, *self.watchers
        return tuple(map(_on_this_loop, filter(None, every)))

    def sweep_if_due(self) -> None:
        if (now := self._engine.now()) - self._swept_at >= SWEEP_EVERY_MS and not self._closing:
            self._swept_at = now
            self._engine.background.spawn(self.sweep())

    def _call_on_event(self, event: StreamEvent) -> None:
        """Call the `on_event` option in a way that can neither fail nor delay the turn."""
        try:
            if self._on_event and inspect.iscoroutine(work := self._on_event(event)):
                self._engine.background.spawn(work)
        except Exception:
            log.exception("on_event failed")

    async def _wind_down(self) -> None:
        engine = self._engine
        await self.worker.stop()
        await wait_for_tasks(self._tasks.copy())
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_FOR_LATE_RESULTS):
                await engine.background.wait()
        engine.background.cancel()
        self.ledger.heartbeat.stop()
        engine.sessions.close()
        engine.tokens.close()
        await lifecycle.close(engine.definition.tools)
        await self._lifespan.leave()
        await engine.database.close()
        await self.tracing.flush()


def _on_this_loop(listener: Listener) -> Listener:
    """Wrap a listener so that it runs on this loop, even if a blocking tool's thread emits."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def listen(event: StreamEvent) -> None:
        if threading.get_ident() == thread:
            listener(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(listener, event)

    return listen
