"""Freezing and claiming the effects of one turn.

A claim is one transaction. It checks that this worker still holds the session's lease, stores the
turn's events so far, and moves the effect to `started`. The tool is called only after that has been
committed. So a worker that has lost its lease cannot start an effect, and after a crash the journal
and the ledger agree on what was started. `ledger.executor` does the sending.
"""

import secrets
import uuid

from onceward._base.json_values import digest, plain
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import effects, reviews
from onceward.ledger.effects import EffectRow
from onceward.ledger.executor import EffectExecutor, EffectMoved
from onceward.session import events
from onceward.session.journal import Write
from onceward.store.database import Duplicate, Sql
from onceward.turn.engine import Engine
from onceward.turn.open_session import OpenSession
from onceward.turn.ports import Action


class TwinIsOpen(Exception):
    """An effect cannot start, because the same action of the same owner is still open."""


class TurnExecutor(EffectExecutor):
    """Executes effects under a session's lease, committing each claim with the journal."""

    def __init__(self, engine: Engine, session: OpenSession, scope: TurnContext) -> None:
        super().__init__(engine.ledger, scope)
        self._engine = engine
        self._session = session
        self._journal = session.journal

    @property
    def started(self) -> list[EffectRow]:
        """The effects in `sent` that this request began, without resends of other requests'."""
        uid, key = self._journal.lease.uid, self._session.request_key
        return [row for row in self.sent.values() if (row.session, row.request_key) == (uid, key)]

    def freeze(self, action: Action, expires_at: int | None = None) -> EffectRow:
        """Return a new row that fixes everything that will be sent. The row is not yet stored.

        The idempotency key is chosen here, so that every send of the effect uses the same key.
        """
        tool, state = action.tool, self._journal.state
        frozen = {
            "arguments": action.arguments,
            "given": state.queue[0].arguments,  # the only arguments that a model may be shown
            "preview": action.preview,
            "shown": plain(action.shown, self._scope.secrets),
            "idempotency_key": str(uuid.uuid4()),
            "fingerprint": tool.fingerprint,
            "is_reviewed": action.is_reviewed,
            "private_fields": list(tool.private_fields),
            "presentation": "raw" if tool.return_direct else state.turn.presentation,
        }
        return EffectRow(
            id=f"eff_{secrets.token_hex(12)}",
            owner=self._session.owner,
            session=self._journal.lease.uid,
            session_id=self._scope.session_id,
            tool=tool.name,
            frozen=frozen,
            payload={
                "context": state.context,
                "values": action.values,
                "prepared": action.prepared,
            },
            exclusion=self.exclusion(tool, action.twin_key),
            deadline=expires_at,
        )

    def exclusion(self, tool: ToolSpec, twin_key: str) -> str | None:
        """Return the hash that an action shares with its twins, of which only one can be open.

        A tool that neither declares an effect nor needs confirmation has no twins, and gets None.
        """
        if not (tool.is_declared_effect or tool.needs_confirmation):
            return None
        # Without confirmation, no person checks the arguments, and a model could retry with a small
        # change. So all of an owner's calls of such a tool count as twins.
        return digest(self._session.owner, tool.name, twin_key if tool.needs_confirmation else None)

    def with_current_exclusion(self, row: EffectRow) -> EffectRow:
        """Return the row with its exclusion recomputed by this release and tool definition."""
        tool, values = (
            self._engine.definition.tools[row.tool],
            (row.payload or {}).get("values", {}),
        )
        twin_key = self._engine.guards.twin_key(row.tool, row.frozen["arguments"], values)
        return row._replace(exclusion=self.exclusion(tool, twin_key))

    def open_effects(self, tool: str) -> list[EffectRow]:
        """Return the owner's open, declared effects of a tool, as this turn last saw them."""
        known = self._session.effects | self.sent
        return [row for row in known.values() if row.tool == tool and row.is_open and row.exclusion]

    def twins(self, row: EffectRow, among: list[EffectRow]) -> list[EffectRow]:
        """Return the open effects in `among` that keep `row` from starting."""
        others = (
            each for each in among if each.tool == row.tool and each.is_open and each.exclusion
        )
        return [
            each
            for each in others
            if row.exclusion
            and row.exclusion in (each.exclusion, self.with_current_exclusion(each).exclusion)
        ]

    async def start(self, row: EffectRow, call_id: str, also: Write) -> EffectRow:
        """Claim the effect's first send, or submit it for review, and return the stored row.

        The journal's pending events and the write `also` are committed in the same transaction.

        Raises:
            TwinIsOpen: If the unique index found an open twin.
            OncewardError: If the proposal is no longer open, the lease was lost, or the database
                failed.
        """
        begin = self._hold if row.frozen.get("is_reviewed") else self._claim
        try:
            session = self._session
            row = row._replace(request_key=session.request_key, request_input=session.request_input)
            return await begin(row, events.CallStarted(call_id, row.id), also)
        except Duplicate:
            raise TwinIsOpen from None

    async def _hold(self, row: EffectRow, event: events.Event, also: Write) -> EffectRow:
        """Commit the effect as `awaiting_review`. It blocks its twins from now on."""
        now, review = self._engine.now(), self._engine.definition.tools[row.tool].review
        assert review
        held = row._replace(state="awaiting_review", deadline=now + review.ttl_ms)

        def hold(sql: Sql) -> None:
            also(sql)
            if not reviews.hold(sql, held, now):
                raise _stale_confirmation()

        await self._journal.commit(event, hold)
        self.sent[row.id] = held
        return held

    async def resend(self, row: EffectRow) -> EffectRow:
        """Send an unknown effect again with the same idempotency key, and return its row.

        If the effect has been settled or claimed in the meantime, nothing is sent.
        """
        try:
            return await self.send(await self._claim(row), may_have_arrived=True)
        except EffectMoved:
            return await self._reread(row)

    async def _claim(
        self, row: EffectRow, event: events.Event | None = None, also: Write | None = None
    ) -> EffectRow:
        now, claimed = self._engine.now(), self._next_send(row)

        def claim(sql: Sql) -> None:
            if also:
                also(sql)
            if not effects.start(sql, claimed, self._journal.lease.fence, now):
                # Raising rolls back the whole transaction, including the journal's events.
                raise EffectMoved if row.sends else _stale_confirmation()

        await self._journal.commit(event, claim)
        self.sent[row.id] = claimed
        return claimed


def _stale_confirmation() -> OncewardError:
    return OncewardError(ErrorCode.CONFIRMATION_STALE, "That confirmation is no longer open.")
