"""Reading sessions, and leasing one in order to append to its journal."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from onceward._base.background import BackgroundTasks
from onceward._base.clock import Clock
from onceward.definition.specs import Definition
from onceward.session import sessions
from onceward.session.cache import StateCache
from onceward.session.events import Event
from onceward.session.ids import check_session_id
from onceward.session.journal import Folded, Journal, lease_lost, load, read
from onceward.session.leases import Leases, Waiting
from onceward.store.database import Database, Lightness, Sql, T
from onceward.store.heartbeat import Heartbeat
from onceward.store.journal import Entry, entries
from onceward.store.persistent_write import write_until_stored

FOLD_WITH_LEASE = 32
"""The most events that are folded in the transaction that takes the lease."""
JOURNAL_PAGE = 50
_LIGHT: Lightness = {"durable": False, "brief": True}
"""A power cut that undoes a lease also ends the process that holds it."""


class SessionStore:
    """The sessions of one app.

    The reading methods take a `user_id`. With None they read any session. Otherwise the session
    must belong to that user, and the empty string stands for a session that has no user.
    """

    def __init__(
        self,
        definition: Definition,
        database: Database,
        heartbeat: Heartbeat,
        background: BackgroundTasks,
        now: Clock,
    ) -> None:
        self._heartbeat = heartbeat
        self.leases = Leases(database, definition.session)
        self._definition = definition
        self._database = database
        self._background = background
        self._now = now
        self._cache = StateCache()

    async def find(self, session_id: str, user_id: str | None) -> sessions.SessionRow | None:
        """Return a session's row, or None if the session does not exist or has expired."""
        return await self._database.read(
            lambda sql: self._find(sql, session_id, user_id), brief=True
        )

    async def read(self, session_id: str, user_id: str | None) -> Folded | None:
        """Return a session's state as it was last committed, without taking its lease."""

        def fold(sql: Sql) -> Folded | None:
            if not (session := self._find(sql, session_id, user_id)):
                return None
            return load(sql, session_id, session.uid, session.seq, None, self._definition)

        return await self._database.read(fold)

    async def events(
        self, session_id: str, user_id: str | None
    ) -> AsyncGenerator[tuple[Entry, Event], None]:
        """Yield all the events that a session has now."""
        if session := await self.find(session_id, user_id):
            async for pair in self.events_of(session, session_id):
                yield pair

    async def events_of(
        self, session: sessions.SessionRow, session_id: str
    ) -> AsyncGenerator[tuple[Entry, Event], None]:
        """Yield a session's events. They are read in pages, so that other calls go on."""
        after = 0
        while after < session.seq:
            limit = min(JOURNAL_PAGE, session.seq - after)
            page = await self._database.read(
                partial(entries, uid=session.uid, after=after, limit=limit)
            )
            if not page:  # the session has been cleared in the meantime
                return
            for entry in page:
                yield entry, read(entry, session_id)
            after = page[-1].seq

    def lease(self, session_id: str, user_id: str | None) -> AbstractAsyncContextManager[Journal]:
        """Lease a session, creating it if needed. Call `Journal.release` to commit."""
        return self.lease_with(session_id, user_id, lambda _, journal: journal, nullcontext)

    @asynccontextmanager
    async def lease_with(
        self,
        session_id: str,
        user_id: str | None,
        prepare: Callable[[Sql, Journal], T],
        waiting: Waiting,
    ) -> AsyncIterator[T]:
        """Lease a session, and yield what `prepare` reads in the same transaction as the lease."""
        key, deadline = (session_id, user_id), self.leases.deadline()

        def opened(sql: Sql, lease: sessions.Lease, folded: Folded) -> tuple[Journal, T]:
            journal = Journal(self._database, lease, key, folded, self._definition, self._now)
            return journal, prepare(sql, journal)

        def fold(sql: Sql, lease: sessions.Lease, seq: int) -> Folded:
            return load(sql, session_id, lease.uid, seq, cached, self._definition)

        def acquire(sql: Sql) -> tuple[sessions.Lease, int, tuple[Journal, T] | None] | None:
            """Take the lease. Unless that leaves much to fold, also open the journal."""
            held = sessions.acquire(sql, session_id, user_id, self._now(), self._definition.session)
            if not held:
                return None
            lease, seq = held
            known = cached.seq if cached and cached.uid == lease.uid else 0
            is_near = 0 <= seq - known <= FOLD_WITH_LEASE
            return lease, seq, opened(sql, lease, fold(sql, lease, seq)) if is_near else None

        async def open_later(lease: sessions.Lease, seq: int) -> tuple[Journal, T]:
            """Fold without the lock on writing, and then check that the lease still stands."""
            folded = await self._database.read(lambda sql: fold(sql, lease, seq))

            def if_held(sql: Sql) -> tuple[Journal, T]:
                if not sessions.lock(sql, lease):
                    raise lease_lost()
                return opened(sql, lease, folded)

            return await self._database.write(if_held, **_LIGHT)

        async with self.leases.in_line(key, deadline, waiting):
            # The state leaves the cache while in use, so a failed turn cannot leave a wrong one.
            cached, journal = self._cache.take(key), None
            lease, seq, ready = await self.leases.when_free(acquire, deadline, waiting, **_LIGHT)
            try:
                with self._heartbeat.renewing(sessions.renew, lease):
                    journal, prepared = ready or await open_later(lease, seq)
                    yield prepared
            finally:
                if not (journal and journal.is_released):
                    release = partial(sessions.release, lease=lease)
                    self._background.spawn(write_until_stored(self._database, release))
                elif journal.is_current:
                    self._cache.put(key, journal.folded)

    def evict(self, uids: set[str]) -> None:
        """Remove deleted sessions from this process's cache."""
        self._cache.evict(uids)

    def close(self) -> None:
        self._cache.clear()

    def _find(self, sql: Sql, session_id: str, user_id: str | None) -> sessions.SessionRow | None:
        session = sessions.find(sql, check_session_id(session_id))
        if not session or (session.expires_at <= self._now() and not session.is_busy):
            return None
        if user_id is not None:
            sessions.check_owner(session.user_id, user_id)
        return session
