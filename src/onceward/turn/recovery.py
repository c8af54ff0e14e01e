"""Bringing a session up to date with crashes and late results, at the start of each turn."""

from onceward._base.json_values import dumps
from onceward.context import TurnContext
from onceward.errors import OncewardError
from onceward.ledger.effects import EffectRow
from onceward.ledger.records import presented
from onceward.ledger.stored_outcome import outcome_of
from onceward.session import events
from onceward.session.model_wording import describe, visible_arguments
from onceward.session.state import CALL_NOTES
from onceward.turn.engine import Engine
from onceward.turn.notices import notice_of
from onceward.turn.open_session import OpenSession
from onceward.turn.request import Cancel, Confirm
from onceward.turn.start import lapsed
from onceward.turn.turn_effects import TurnEffects


async def resend_unknown(
    engine: Engine, session: OpenSession, effects: TurnEffects, scope: TurnContext
) -> None:
    """Send each unknown effect again, if `can_resend` says that this is safe.

    The steps of a saga are left to the worker, which also goes on with the saga.
    Nothing is sent when the user is cancelling or declining. If admission refuses a send, as a rate
    limit does, the error is raised only when this request is about that very effect.
    """
    asked = session.request.input
    if isinstance(asked, Cancel) or (isinstance(asked, Confirm) and not asked.approve):
        return
    for row in list(session.effects.values()):
        if row.state != "unknown" or row.parent or not effects.sender.can_resend(row):
            continue
        try:
            await engine.admission.tool(engine.definition.tools[row.tool], scope)
        except OncewardError:
            if asked == Confirm(row.id, True) or row.request_key == session.request_key:
                raise
        else:
            stored = await effects.resend(row)
            session.effects[row.id] = stored._replace(untold=True, is_attended=False)


def catch_up(engine: Engine, session: OpenSession) -> None:
    """Append the events that bring the journal into line with the ledger.

    This ends the calls that a crashed turn left open, drops an expired question, and tells the
    model the outcomes that the user is about to be told.
    """
    journal, state, now = session.journal, session.journal.state, engine.now()
    if state.in_flight:
        outcome = outcome_of(session.effects[state.in_flight], engine.definition.tools)
        journal.append(*engine.guards.conclude(state.queue[0], outcome, state, now))
    if state.queue:
        journal.append(events.Dropped("interrupted"))
    if lapsed(state, now):
        journal.append(events.Dropped("expired"))
    if (asked := session.effects.get(state.proposal or "")) and asked.state == "cancelled":
        journal.append(events.Dropped("cancelled"))
        journal.closed_proposals.pop()  # `Ledger.cancel` closed it, and the notice says so
    for row in session.effects.values():
        if is_news(row) or (row.id in state.unsettled and not row.is_open):
            outcome, view = presented(row, engine.ledger)
            call = f"{row.tool}({dumps(visible_arguments(row.frozen))})"
            text = f"An earlier call, {call}, is now recorded as {row.state}: "
            text += describe(outcome) if view is None else view
            notice = notice_of(row, is_earlier=True).text if is_news(row) else ""
            is_own = row.session == journal.lease.uid
            journal.append(events.OutcomeLearned(row.id, row.tool, outcome, text, notice, is_own))
            if row.state == "succeeded" and state.notes and not state.pause:
                # The effect may have changed any data that the guards had looked up.
                journal.append(events.Forgot([CALL_NOTES]))


def is_news(row: EffectRow) -> bool:
    """Return whether the user has yet to hear of an effect, and no live worker will report it."""
    return row.untold and not row.is_attended
