"""The journal of a leased session: its state, and the events that await the next commit.

Events are applied to the state at once, but buffered and stored in as few transactions as possible.
A transaction that stores events first checks the lease's fence (see `sessions`), so a worker that
has lost its lease changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

from onceward._base.clock import Clock
from onceward._base.json_values import dumps, type_adapter
from onceward.definition.specs import Definition
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import audit, changes, transitions
from onceward.results import Effect, EffectState
from onceward.session import events, sessions
from onceward.session.fold import apply
from onceward.session.state import SNAPSHOT_VERSION, State
from onceward.store import journal, signals
from onceward.store.database import Database, Sql, damaged

SNAPSHOT_EVERY = 200
"""How many events may follow a snapshot before a new one is saved."""
_REPLACED = "A later request replaced it before the user answered."

Write = Callable[[Sql], object]
"""A database write to make in the same transaction as the journal's events."""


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
    """Return the state after `seq` events, continuing from the cache or a snapshot if possible.

    Raises:
        OncewardError: If an event is missing or damaged. Such an event is never skipped.
    """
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
    """Decode a stored event, or raise an error that names its session and position."""
    try:
        return events.decode(entry.kind, entry.version, entry.data)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise _damage(session_id, entry.seq, f"cannot be read: {reason}") from None


def lease_lost() -> OncewardError:
    message = "This call lost its hold on the session, so it could not finish."
    return OncewardError(ErrorCode.SESSION_LEASE_LOST, message)


def _damage(session_id: str, position: int, what: str) -> OncewardError:
    reason = f"event {position} of session {session_id} {what}"
    return damaged(reason, session_id=session_id, position=position)


def _from_snapshot(sql: Sql, uid: str) -> Folded | None:
    """Return the session's snapshot. An unusable one is ignored, since it only saves time."""
    snapshot = journal.snapshot(sql, uid)
    if not snapshot or snapshot.version != SNAPSHOT_VERSION:
        return None
    try:
        state = type_adapter(State).validate_json(snapshot.data)
    except ValueError:
        return None
    return Folded(uid, state, snapshot.seq, snapshot.seq)


class Journal:
    """Buffers one turn's events and writes, and commits them under the session's lease."""

    def __init__(
        self,
        database: Database,
        lease: sessions.Lease,
        ids: tuple[str, str | None],
        folded: Folded,
        definition: Definition,
        now: Clock,
    ) -> None:
        self.lease = lease
        self._session_id, self._user_id = ids
        self.folded = folded
        self.state = folded.state
        self.closed_proposals: list[Effect] = []
        """The proposals that this turn declined or found expired, for its result to list."""
        self.is_released = False
        self.is_current = True
        """False once `state` includes discarded events, so that it must not be cached or saved."""
        self._database = database
        self._definition = definition
        self._settings = definition.session
        self._now = now
        self._entries: list[journal.Entry] = []
        self._writes: list[Write] = []

    def append(self, *new: events.Event) -> None:
        """Apply events to the state now, and store them with the next commit."""
        for event in new:
            self._entries.append(self._entry(event))
            self._apply(event)

    def defer(self, write: Write) -> None:
        """Add a write to the next commit's transaction."""
        self._writes.append(write)

    def record_act(self, type: str, actor: str) -> None:
        """Have the next commit record an act in this session, for the audit trail."""
        now, session_id, user_id = self._now(), self._session_id, self._user_id
        self.defer(
            lambda q: changes.record_act(
                q, type, actor, now, session_id=session_id, user_id=user_id
            )
        )

    def end_proposal(self, effect_id: str, tool: str, ending: str, reason: str | None) -> None:
        """Have the next commit close the session's proposal as `declined` or `expired`."""
        self.closed_proposals.append(Effect(id=effect_id, tool=tool, state=EffectState(ending)))
        self.defer(self._closing(ending, reason))

    @property
    def has_news(self) -> bool:
        """Whether there are events that have not been committed."""
        return bool(self._entries)

    def discard(self) -> None:
        """Drop the uncommitted events and writes. `state` is not rolled back."""
        self.is_current = self.is_current and not self._entries
        self._entries, self._writes = [], []

    async def commit(self, event: events.Event | None = None, write: Write | None = None) -> None:
        """Commit the buffered events and writes, with `event` and `write`, and renew the lease.

        Unlike an appended event, `event` is applied to the state only after the commit. So if
        `write` raises, as a failed claim does, the state does not show a call as started.
        """
        entries = [*self._entries, self._entry(event)] if event else self._entries
        writes = [*self._writes, write] if write else self._writes
        # An effect that starts replaces any other pending proposal. Close that one first, because
        # `write` may insert a proposal of its own.
        if isinstance(event, events.CallStarted) and self.state.proposal:
            writes = [self._closing("declined", _REPLACED), *writes]
        await self._store(entries, writes, self._settings.lease_ms)
        if event:
            self._apply(event)
        self._entries, self._writes = [], []

    async def release(self) -> None:
        """Commit the buffered events and writes, and release the lease in the same transaction."""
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
                raise lease_lost()
            journal.append(sql, self.lease.uid, entries)
            sql.announce(signals.of_session(self._session_id))
            for write in writes:
                write(sql)

        await self._database.write(transaction)
        self.folded.seq = seq

    def _entry(self, event: events.Event) -> journal.Entry:
        seq = self.folded.seq + len(self._entries) + 1
        return journal.Entry(seq, self._now(), type(event).__name__, events.VERSION, dumps(event))

    def _apply(self, event: events.Event) -> None:
        """Apply an event. If it ends a proposal, close the proposal's row in the same commit."""
        state = self.state
        proposal, pause = state.proposal, state.pause
        if isinstance(event, events.HandedOff) and not state.is_handed_off:
            self.record_act("session.handed_off", audit.SYSTEM)
        apply(state, event, self._definition)
        if isinstance(event, events.HandedOff | events.Released):
            uid, now = self.lease.uid, self._now()
            self.defer(lambda q: sessions.mark_handed_off(q, uid, state.is_handed_off, now))
        if proposal and pause and proposal not in (state.proposal, state.turn.approved):
            ending = "expired" if event == events.Dropped("expired") else "declined"
            self.end_proposal(proposal, pause.call.tool, ending, _why_it_ended(event))

    def _closing(self, ending: str, reason: str | None) -> Write:
        now = self._now()
        return lambda sql: transitions.close_proposal(sql, self.lease.uid, ending, now, reason)


def _why_it_ended(event: events.Event) -> str | None:
    """Return the audit trail's reason for a proposal that an event has ended."""
    if isinstance(event, events.Answered):
        return "The user declined it."
    return None if isinstance(event, events.Dropped) else _REPLACED
