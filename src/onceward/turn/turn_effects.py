"""Freezing and claiming the effects of one turn.

A turn puts the ledger's claim inside a commit of its journal. That one transaction checks that this
worker still holds the session's lease, stores the turn's events so far, and makes the claim. So a
worker that has lost its lease cannot start an effect, and after a crash the journal and the ledger
agree on what was started.
"""

import secrets
from functools import partial

from onceward.context import TurnContext
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import proposal
from onceward.ledger.action import Action
from onceward.ledger.claim import Claim, EffectMoved
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure
from onceward.ledger.sender import Sender
from onceward.session import events
from onceward.session.journal import Write
from onceward.store.database import Sql
from onceward.turn.engine import Engine
from onceward.turn.open_session import OpenSession


class TurnEffects:
    """One turn's use of the ledger."""

    def __init__(self, engine: Engine, session: OpenSession, scope: TurnContext) -> None:
        self._engine = engine
        self._session = session
        self._journal = session.journal
        self._scope = scope
        self.sender = Sender(
            engine.ledger,
            scope,
            partial(session.journal.commit, None),
            commits_before_telling=not scope.is_followed,
        )
        self.sent = self.sender.sent

    @property
    def started(self) -> list[EffectRow]:
        """The effects in `sent` that this request began, without resends of other requests'."""
        uid, key = self._journal.lease.uid, self._session.request_key
        return [row for row in self.sent.values() if (row.session, row.request_key) == (uid, key)]

    def freeze(self, action: Action, expires_at: int | None = None) -> EffectRow:
        """Return a new row for the first call in the queue. The row is not yet stored."""
        state = self._journal.state
        row = proposal.freeze(
            action,
            effect_id=f"eff_{secrets.token_hex(12)}",
            owner=self._session.owner,
            given=state.queue[0].arguments,
            context=state.context,
            secrets=self._scope.secrets,
            now=self._engine.now(),
            presentation="raw" if action.tool.return_direct else state.turn.presentation,
        )
        uid, session_id = self._journal.lease.uid, self._scope.session_id
        return row._replace(session=uid, session_id=session_id, deadline=expires_at)

    def open_twins(self, row: EffectRow, among: list[EffectRow]) -> list[EffectRow]:
        """Return the effects in `among` that keep `row` from starting."""
        tool, still_open = self._engine.definition.tools[row.tool], (e for e in among if e.is_open)
        return proposal.twins(row, still_open, tool, self._engine.guards.twin_key)

    async def start(
        self, row: EffectRow, call_id: str, *, is_approved: bool, refusal: Failure | None = None
    ) -> EffectRow:
        """Claim the effect's first send, or submit it for review, and return the stored row.

        With a `refusal`, the effect is stored as failed instead.

        Raises:
            TwinIsOpen: If the same action is still open.
            OncewardError: If the proposal is no longer open, the lease was lost, or the database
                failed.
        """
        session, tool = self._session, self._engine.definition.tools[row.tool]
        if "shown" not in row.frozen:  # The first release proposed this row.
            twin_key = self._engine.guards.twin_key
            row = row._replace(exclusion=proposal.current_exclusion(row, tool, twin_key))
        twins = self.open_twins(row, list((session.effects | self.sent).values()))
        wanted = Claim(
            row._replace(
                state="proposed",
                request_key=session.request_key,
                request_input=session.request_input,
                fence=self._journal.lease.fence,
            ),
            by=row.owner,
            reason=None if is_approved else "It needs no approval by the user.",
            is_new=not is_approved,
            twins=[twin.id for twin in twins],
            is_checked=bool(refusal),
            refusal=refusal,
        )

        async def commit(claim: Write) -> None:
            def write(sql: Sql) -> None:
                session.note_request(sql)  # so that a repeat is recognised after a crash
                claim(sql)

            await self._journal.commit(events.CallStarted(call_id, row.id), write)

        try:
            return await self.sender.claim(wanted, commit)
        except EffectMoved:
            message = "That confirmation is no longer open."
            raise OncewardError(ErrorCode.CONFIRMATION_STALE, message) from None

    async def resend(self, row: EffectRow) -> EffectRow:
        """Send an unknown effect again, unless it has been settled or claimed in the meantime."""
        return await self.sender.claim_and_send(
            Claim(row._replace(fence=self._journal.lease.fence))
        )
