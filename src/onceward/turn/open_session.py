"""All that a turn must know before its first step, read in the transaction that takes the lease."""

from dataclasses import dataclass

from onceward._base.json_values import digest
from onceward.definition.specs import Definition
from onceward.ledger import effects, sagas, transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.saga_progress import is_optional
from onceward.session import sessions
from onceward.session.journal import Journal
from onceward.store.database import Sql
from onceward.store.journal import RequestRow, save_request
from onceward.store.journal import request as find_request
from onceward.turn.engine import Engine
from onceward.turn.request import Confirm, Request


@dataclass(slots=True, repr=False)
class OpenSession:
    """A leased session, with the effects and earlier requests that concern this request."""

    journal: Journal
    request: Request
    owner: str
    """Whose effects these are: the user, or the session itself if it has no user."""
    token: str | None
    request_key: str
    """Identifies this request on the effects that it starts, even after the session is gone."""
    had_begun: bool
    """Whether anything had been said in the session before this request."""
    effects: dict[str, EffectRow]
    """The owner's outstanding effects, and any others that this request concerns."""
    earlier: RequestRow | None
    """The record of this same request, if it is a repeat."""
    confirmed: RequestRow | None
    """For a confirmation whose effect has already started, the request that started the effect."""

    @property
    def request_input(self) -> str:
        """A hash of what was asked. The ids salt it, because it outlives the user's erasure."""
        request = self.request
        return digest(self.owner, request.session_id, request.id, request.fingerprint)

    def note_request(self, sql: Sql, result: str | None = None) -> None:
        """Store the request for a repeat to find: when an effect starts, and again at the end."""
        if self.request.is_repeatable:
            row = RequestRow(self.request.fingerprint, result)
            save_request(sql, self.journal.lease.uid, self.request_key, row)


def request_key(definition: Definition, owner: str, session_id: str, request_id: str) -> str:
    """Return what identifies a request on the effects that it starts."""
    return digest((definition.app_id, definition.environment), owner, session_id, request_id)


def open_session(engine: Engine, request: Request, sql: Sql, journal: Journal) -> OpenSession:
    now, uid, state = engine.now(), journal.lease.uid, journal.state
    owner = effects.owner_of(request.user_id, uid)
    key = request_key(engine.definition, owner, request.session_id, request.id)
    rows = effects.outstanding(sql, owner, now)
    if overdue := list(filter(_has_unmarked_news, rows)):
        for each in overdue:
            if each.parent and is_optional(each):  # The clock does not move its saga with it.
                sagas.follow(sql, each.parent, now)
            transitions.catch_up(sql, each.id, now)
        rows = effects.outstanding(sql, owner, now)
    rows += effects.of_request(sql, key, now) if request.can_repeat else []
    known = {row.id: row for row in rows}
    confirming = request.input.confirmation_id if isinstance(request.input, Confirm) else None
    for effect_id in {confirming, state.in_flight, *state.unsettled}:
        row = effect_id and effect_id not in known and effects.find(sql, effect_id, now)
        if row and (row.owner == owner or not row.frozen):  # an erased effect has no owner
            known[row.id] = row
    started_by = known[confirming].request_key if confirming in known else None
    return OpenSession(
        journal=journal,
        request=request,
        owner=owner,
        token=engine.tokens.exchange(sql, uid, request.token, now),
        request_key=key,
        had_begun=bool(journal.folded.seq),
        effects={row.id: _with_its_turn(sql, row, uid, now) for row in known.values()},
        earlier=find_request(sql, uid, key) if request.can_repeat else None,
        confirmed=find_request(sql, uid, started_by) if started_by else None,
    )


def _has_unmarked_news(row: EffectRow) -> bool:
    """Return whether the clock has moved an effect, and its user hears of that only once stored.

    A send that was lost needs no such move, because its claim marked it as untold.
    """
    return row.state != row.stored_state and (row.is_saga or row.stored_state != "started")


def _with_its_turn(sql: Sql, row: EffectRow, uid: str, now: int) -> EffectRow:
    """Add what the sessions tell about the turn that started an effect. `uid` is this session."""
    if not row.fence:
        return row
    if row.session == uid and row.state == "started":
        # That turn has lost the session to this one, so it can no longer report the effect.
        transitions.abandon(sql, row, now)
        return effects.find(sql, row.id, now) or row
    if row.session != uid and row.untold and not row.is_attended:
        # The turn may still be putting the outcome into words.
        lease = sessions.Lease(row.session, row.fence)
        return row._replace(is_attended=sessions.is_held(sql, lease))
    return row
