"""A leased session: its state, and the events and writes that wait for the next commit.

Every commit passes the fence first, so a worker that has lost its lease changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

from onceward._base.clock import Clock
from onceward._base.json_values import dumps, type_adapter
from onceward.definition.specs import Definition
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects
from onceward.results import Effect, EffectState
from onceward.session import events, sessions
from onceward.session.fold import apply
from onceward.session.state import SNAPSHOT_VERSION, State
from onceward.store import journal
from onceward.store.database import Database, Sql, damaged

SNAPSHOT_EVERY = 200
Write = Callable[[Sql], object]


@dataclass(slots=True)
class Folded:
    """A session's state after its first `seq` events."""

    uid: str
    state: State
    seq: int = 0
    snapshot_seq: int = 0


def load(
    sql: Sql, session_id: str, uid: str, seq: int, cached: Folded | None, definition: Definition
) -> Folded:
    """The state after `seq` events, from the nearest of the cache, the snapshot and the start."""
    folded = cached if cached and cached.uid == uid and cached.seq <= seq else Folded(uid, State())
    if seq - folded.seq > SNAPSHOT_EVERY:
        folded = _from_snapshot(sql, uid) or folded
    for entry in journal.entries(sql, uid, folded.seq) if folded.seq < seq else ():
        if entry.seq == folded.seq + 1 <= seq:
            apply(folded.state, read(entry, session_id), definition)
            folded.seq += 1
    if folded.seq < seq:
        raise _damage(session_id, folded.seq + 1, "is missing")
    return folded


def read(entry: journal.Entry, session_id: str) -> events.Event:
    try:
        return events.decode(entry.kind, entry.version, entry.data)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise _damage(session_id, entry.seq, f"cannot be read: {reason}") from None


def _damage(session_id: str, position: int, what: str) -> OncewardError:
    reason = f"event {position} of session {session_id} {what}"
    return damaged(reason, session_id=session_id, position=position)


def _from_snapshot(sql: Sql, uid: str) -> Folded | None:
    """A snapshot only saves time, so one that cannot be used is passed over."""
    snapshot = journal.snapshot(sql, uid)
    if not snapshot or snapshot.version != SNAPSHOT_VERSION:
        return None
    try:
        state = type_adapter(State).validate_json(snapshot.data)
    except ValueError:
        return None
    return Folded(uid, state, snapshot.seq, snapshot.seq)


class Journal:
    def __init__(
        self,
        database: Database,
        lease: sessions.Lease,
        folded: Folded,
        definition: Definition,
        now: Clock,
    ) -> None:
        self.lease = lease
        self.folded = folded
        self.state = folded.state
        self.closed_proposals: list[Effect] = []
        self.is_released = False
        self.is_current = True
        """False once `state` holds something that will never be committed."""
        self._database = database
        self._definition = definition
        self._settings = definition.session
        self._now = now
        self._entries: list[journal.Entry] = []
        self._writes: list[Write] = []

    def append(self, *new: events.Event) -> None:
        for event in new:
            self._entries.append(self._entry(event))
            self._apply(event)

    def defer(self, write: Write) -> None:
        """Have the next commit make this write too."""
        self._writes.append(write)

    def end_proposal(self, effect_id: str, tool: str, ending: str) -> None:
        self.closed_proposals.append(Effect(id=effect_id, tool=tool, state=EffectState(ending)))
        self.defer(self._closing(ending))

    @property
    def has_news(self) -> bool:
        """Whether events wait for a commit."""
        return bool(self._entries)

    def discard(self) -> None:
        """Forget all that came after the last commit."""
        self.is_current = self.is_current and not self._entries
        self._entries, self._writes = [], []

    async def commit(self, event: events.Event | None = None, write: Write | None = None) -> None:
        """Commit what waits. `event` is applied only once it is stored along with `write`."""
        entries = [*self._entries, self._entry(event)] if event else self._entries
        writes = [*self._writes, write] if write else self._writes
        if isinstance(event, events.CallStarted) and self.state.proposal:
            writes = [self._closing("declined"), *writes]
        await self._store(entries, writes, self._settings.lease_ms)
        if event:
            self._apply(event)
        self._entries, self._writes = [], []

    async def release(self) -> None:
        """Commit what waits, and give up the lease in the same transaction."""
        folded, writes = self.folded, self._writes
        seq = folded.seq + len(self._entries)
        if self._entries and self.is_current and seq - folded.snapshot_seq >= SNAPSHOT_EVERY:
            snapshot = journal.Snapshot(seq, SNAPSHOT_VERSION, dumps(self.state))
            writes.append(lambda sql: journal.save_snapshot(sql, folded.uid, snapshot))
            folded.snapshot_seq = seq
        if self._entries:
            await self._store(self._entries, writes, None)
        else:
            writes.append(lambda sql: sessions.release(sql, self.lease))
            await self._database.write(lambda sql: [write(sql) for write in writes])
        self.is_released, self._writes = True, []

    async def _store(
        self, entries: list[journal.Entry], writes: list[Write], lease_ms: int | None
    ) -> None:
        seq, expires_at = self.folded.seq + len(entries), self._now() + self._settings.ttl_ms

        def transaction(sql: Sql) -> None:
            if not sessions.advance(sql, self.lease, seq, expires_at, lease_ms):
                message = "This call lost its hold on the session, so it could not finish."
                raise OncewardError(ErrorCode.SESSION_LEASE_LOST, message)
            journal.append(sql, self.lease.uid, entries)
            for write in writes:
                write(sql)

        await self._database.write(transaction)
        self.folded.seq = seq

    def _entry(self, event: events.Event) -> journal.Entry:
        seq = self.folded.seq + len(self._entries) + 1
        return journal.Entry(seq, self._now(), type(event).__name__, events.VERSION, dumps(event))

    def _apply(self, event: events.Event) -> None:
        """Whatever ends a proposal also closes its row, in the same transaction."""
        state = self.state
        proposal, pause = state.proposal, state.pause
        apply(state, event, self._definition)
        if isinstance(event, events.HandedOff | events.Released):
            self.defer(lambda q: sessions.mark_handed_off(q, self.lease.uid, state.is_handed_off))
        if proposal and pause and proposal not in (state.proposal, state.turn.approved):
            ending = "expired" if event == events.Dropped("expired") else "declined"
            self.end_proposal(proposal, pause.call.tool, ending)

    def _closing(self, ending: str) -> Write:
        now = self._now()
        return lambda sql: effects.close_proposal(sql, self.lease.uid, ending, now)
