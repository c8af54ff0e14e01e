"""What an open app or ledger holds: its database, tools and lifespan, and the tasks at work."""

import asyncio
import inspect
import threading
import uuid
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

from onceward._base.background import wait_for_tasks
from onceward._base.lifespan import Lifespan
from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import OncewardError, config_error
from onceward.ledger import outbox
from onceward.ledger.deliveries import Deliveries, OnChange
from onceward.ledger.due_effects import DueEffects
from onceward.ledger.worker import MAX_JOBS, Worker
from onceward.results import StreamEvent
from onceward.runtime import options as given
from onceward.runtime.admin import Admin
from onceward.runtime.assembly import RuntimeParts, assemble
from onceward.runtime.conversation import Listener
from onceward.runtime.expiry import delete_expired
from onceward.runtime.options import RuntimeOptions
from onceward.store import signals
from onceward.store.database import Sql, unavailable
from onceward.tools import lifecycle
from onceward.tracing import Tracing

SWEEP_EVERY_MS = 60_000
TIME_FOR_LATE_RESULTS = 5.0
"""Seconds that `close` waits for work that has outlived its call."""


class Host(Admin):
    """Opens and closes the parts that a `Runtime` and a `Ledger` work with."""

    def __init__(self, parts: RuntimeParts, targets: Mapping[str, OnChange]) -> None:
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
        self._deliveries = [Deliveries(self.ledger, *each) for each in targets.items()]
        self._listening = ExitStack()
        self._swept_at = 0
        self._closing: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, definition: Definition, options: RuntimeOptions) -> Self:
        """Open the tools and the database, and enter the app's lifespan."""
        definition, tokens = given.applied(definition, options), given.tokens(options)
        targets = given.targets_of_changes(options)
        for ignored in definition.ignored_options:
            warnings.warn(ignored, stacklevel=3)
        try:
            tools = await lifecycle.opened(definition.tools, definition.session.host_bindings)
            definition = replace(definition, tools=tools)
            database = await given.database(options, definition)
        except BaseException:
            await lifecycle.close(definition.tools)
            raise
        host = cls(assemble(definition, database, tokens, options), targets)
        try:
            host.tracing.check()
            await host._subscribe()
            if definition.lifespan and options.get("deps") is None:
                host._engine.services.deps = await host._lifespan.enter(definition.lifespan())
        except BaseException:
            await host.close()
            raise
        is_needed = targets or any(tool.outlasts_a_turn for tool in definition.tools.values())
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
            listeners=self.listeners(),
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

    def listeners(self, *own: Listener | None) -> tuple[Listener, ...]:
        every = *own, self._on_event and self._call_on_event, *self.watchers
        return (_on_this_loop(*filter(None, every)),) if any(every) else ()

    def sweep_if_due(self) -> None:
        if (now := self._engine.now()) - self._swept_at >= SWEEP_EVERY_MS and not self._closing:
            self._swept_at = now
            self._engine.background.spawn(self.sweep())

    async def sweep(self) -> None:
        await self._renew_subscriptions()
        await delete_expired(self._engine)

    async def _subscribe(self) -> None:
        """Have every later change queued for this process's targets, and deliver those."""
        await self._renew_subscriptions()
        for each in self._deliveries:
            self.worker.add(each)
        if self._deliveries:
            wake = partial(self.worker.wake, *self._deliveries)
            self._listening.enter_context(self.ledger.database.listening(signals.CHANGES, wake))

    async def _renew_subscriptions(self) -> None:
        if targets := [each.target for each in self._deliveries]:
            await self.ledger.database.write(lambda sql: outbox.subscribe(sql, targets))

    async def _deliver_the_last_changes(self) -> None:
        """Try once more, so that a program which ends at once still hears of what it did."""
        for each in self._deliveries if self.worker.has_started else ():
            with suppress(OncewardError):
                while jobs := await each.take(MAX_JOBS, ()):
                    await asyncio.gather(*(job() for job in jobs.values()))

    def _call_on_event(self, event: StreamEvent) -> None:
        """Call the `on_event` option in a way that can neither fail nor delay the turn."""
        try:
            if self._on_event and inspect.iscoroutine(work := self._on_event(event)):
                self._engine.background.spawn(work)
        except Exception:
            log.exception("on_event failed")

    async def _wind_down(self) -> None:
        engine = self._engine
        engine.streams.readers.close()
        self._listening.close()
        await self.worker.stop()
        await wait_for_tasks(self._tasks.copy())
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_FOR_LATE_RESULTS):
                await engine.background.wait()
        engine.background.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(TIME_FOR_LATE_RESULTS):
                await self._deliver_the_last_changes()
        self.ledger.heartbeat.stop()
        engine.sessions.close()
        engine.tokens.close()
        await lifecycle.close(engine.definition.tools)
        await self._lifespan.leave()
        await engine.database.close()
        await self.tracing.close()


def _on_this_loop(*listeners: Listener) -> Listener:
    """Join listeners into one that runs on this loop, even if a blocking tool's thread emits."""
    loop, thread = asyncio.get_running_loop(), threading.get_ident()

    def listen(event: StreamEvent) -> None:
        if threading.get_ident() == thread:
            for listener in listeners:
                listener(event)
        elif not loop.is_closed():
            loop.call_soon_threadsafe(listen, event)

    return listen
