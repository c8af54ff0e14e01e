"""All that turns share, and the opening of a session for one of them."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onceward._base.clock import Clock
from onceward._base.json_values import digest
from onceward._base.logs import log
from onceward.context import Services
from onceward.definition.specs import Definition
from onceward.errors import OncewardError
from onceward.ledger import effects
from onceward.ledger.effects import EffectRow
from onceward.session import sessions
from onceward.session.events import Event
from onceward.session.journal import Folded, Journal, load, read
from onceward.session.leases import Leases, Waiting
from onceward.store.database import Database, Sql, T
from onceward.store.journal import Entry, RequestRow, entries, save_request
from onceward.store.journal import request as find_request
from onceward.store.tokens import Tokens
from onceward.turn.ports import AdmissionPolicy, AgentStep, Guards
from onceward.turn.request import Confirm, Request, check_session_id

CACHED_SESSIONS = 512
JOURNAL_PAGE = 50


@dataclass(slots=True, repr=False)
class OpenSession:
    """A leased session, with all that a turn must know before its first step."""

    journal: Journal
    request: Request
    owner: str
    token: str | None
    request_key: str
    had_begun: bool
    """Something had been said in the session before this request."""
    effects: dict[str, EffectRow]
    """The owner's outstanding effects, and any others that this request concerns."""
    earlier: RequestRow | None
    """This same request, if it has come before."""
    confirmed: RequestRow | None
    """The request that started the effect which this one confirms."""

    @property
    def request_input(self) -> str:
        """A hash of what was asked. The ids salt it, since it outlives the user's erasure."""
        request = self.request
        return digest(self.owner, request.session_id, request.id, request.fingerprint)

    def note_request(self, sql: Sql, result: str | None = None) -> None:
        """So that a repeat finds it: as an effect starts, and again with its result."""
        if self.request.is_repeatable:
            row = RequestRow(self.request.fingerprint, result)
            save_request(sql, self.journal.lease.uid, self.request_key, row)


@dataclass(slots=True, kw_only=True)
class Engine:
    definition: Definition
    guards: Guards
    speaker: AgentStep
    gate: AdmissionPolicy
    database: Database
    leases: Leases
    tokens: Tokens
    services: Services
    now: Clock
    cache: OrderedDict[tuple[str, str | None], Folded] = field(default_factory=OrderedDict)
    background: set["asyncio.Task[Any]"] = field(default_factory=set)
    """Work that outlives its turn, such as waiting for a late result."""

    def find(self, sql: Sql, session_id: str, user_id: str | None) -> sessions.SessionRow | None:
        session = sessions.find(sql, check_session_id(session_id))
        if not session or (session.expires_at <= self.now() and not session.is_busy):
            return None
        if user_id is not None:
            sessions.check_owner(session, user_id)
        return session

    async def look(self, session_id: str, user_id: str | None) -> Folded | None:
        """A session as it was last committed, without its lease."""

        def fold(sql: Sql) -> Folded | None:
            if not (session := self.find(sql, session_id, user_id)):
                return None
            return load(sql, session_id, session.uid, session.seq, None, self.definition)

        return await self.database.read(fold)

    async def events(
        self, session_id: str, user_id: str | None
    ) -> AsyncGenerator[tuple[Entry, Event], None]:
        """A session's journal, read a page at a time so that other conversations go on between."""
        session = await self.database.read(lambda sql: self.find(sql, session_id, user_id))
        after = 0
        while session and after < session.seq:
            limit = min(JOURNAL_PAGE, session.seq - after)
            page = await self.database.read(
                partial(entries, uid=session.uid, after=after, limit=limit)
            )
            if not page:  # it has been cleared meanwhile
                return
            for entry in page:
                yield entry, read(entry, session_id)
            after = page[-1].seq

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self.background.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: "asyncio.Task[Any]") -> None:
        self.background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Work in the background failed", exc_info=error)

    async def insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat a write that must not be lost, for as long as the store is down."""
        pause = 0.05
        while True:
            try:
                return await attempt()
            except OncewardError:
                await asyncio.sleep(pause := min(pause * 2, 2))

    @asynccontextmanager
    async def open(
        self, request: Request, waiting: Waiting, *, is_users: bool = True
    ) -> AsyncIterator[OpenSession]:
        """Lease a session. Only a call that `is_users` own extends the life of their token."""
        key, deadline = (request.session_id, request.user_id), self.leases.deadline()
        async with self.leases.in_line(key, deadline, waiting):
            # Taken out while in use, so a turn that fails cannot leave a wrong state behind.
            cached = self.cache.pop(key, None)
            session = await self.leases.when_free(
                lambda sql: self._lease(sql, request, cached, is_users), deadline, waiting
            )
            journal = session.journal
            self.leases.keep(journal.lease)
            try:
                yield session
            finally:
                self.leases.let_go(journal.lease)
                if not journal.is_released:
                    self.spawn(self.insist(lambda: self._release(journal.lease)))
                elif journal.is_current:
                    self.cache[key] = journal.folded
                    if len(self.cache) > CACHED_SESSIONS:
                        self.cache.popitem(last=False)

    def _release(self, lease: sessions.Lease) -> Awaitable[None]:
        return self.database.write(lambda sql: sessions.release(sql, lease))

    def _lease(
        self, sql: Sql, request: Request, cached: Folded | None, is_users: bool
    ) -> OpenSession | None:
        now, settings = self.now(), self.definition.session
        held = sessions.acquire(sql, request.session_id, request.user_id, now, settings)
        if not held:
            return None
        lease, seq = held
        folded = load(sql, request.session_id, lease.uid, seq, cached, self.definition)
        owner = effects.owner_of(request.user_id, lease.uid)
        app = self.definition.app_id, self.definition.environment
        key = digest(app, owner, request.session_id, request.id)
        rows = effects.outstanding(sql, owner, now)
        if any(row.state == "expired" for row in rows):  # a review, which now becomes news
            effects.sweep(sql, now)
            rows = effects.outstanding(sql, owner, now)
        rows += effects.of_request(sql, key, now) if request.can_repeat else []
        known = {row.id: row for row in rows}
        confirming = request.input.confirmation_id if isinstance(request.input, Confirm) else None
        for effect_id in {confirming, folded.state.in_flight, *folded.state.unsettled}:
            row = effect_id and effect_id not in known and effects.find(sql, effect_id, now)
            if row and (row.owner == owner or not row.frozen):  # a tombstone is nobody's
                known[row.id] = row
        started_by = known[confirming].request_key if confirming in known else None
        return OpenSession(
            Journal(self.database, lease, folded, self.definition, self.now),
            request,
            owner,
            self.tokens.exchange(sql, lease.uid, request.token, now) if is_users else None,
            key,
            bool(seq),
            known,
            find_request(sql, lease.uid, key) if request.can_repeat else None,
            find_request(sql, lease.uid, started_by) if started_by else None,
        )
