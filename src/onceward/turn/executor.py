"""The effects of one turn. `started` is committed, behind the session's fence, before each send."""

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
    """The same action of this user is already open."""


class TurnExecutor(EffectExecutor):
    def __init__(self, engine: Engine, session: OpenSession, scope: TurnContext) -> None:
        super().__init__(engine.ledger, scope)
        self._engine = engine
        self._session = session
        self._journal = session.journal

    @property
    def started(self) -> list[EffectRow]:
        """Those of them that this request began."""
        uid, key = self._journal.lease.uid, self._session.request_key
        return [row for row in self.sent.values() if (row.session, row.request_key) == (uid, key)]

    def freeze(self, action: Action, expires_at: int | None = None) -> EffectRow:
        """The row for an action, with all that will be sent now fixed."""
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
        """What an action shares with its twins. Only one of them can be open."""
        if not (tool.is_declared_effect or tool.needs_confirmation):
            return None
        # With nobody to look at the arguments, a model's small change must not count as new.
        return digest(self._session.owner, tool.name, twin_key if tool.needs_confirmation else None)

    def with_current_exclusion(self, row: EffectRow) -> EffectRow:
        """A row that an earlier release or definition stored, as this one would compare it."""
        tool, values = (
            self._engine.definition.tools[row.tool],
            (row.payload or {}).get("values", {}),
        )
        twin_key = self._engine.guards.twin_key(row.tool, row.frozen["arguments"], values)
        return row._replace(exclusion=self.exclusion(tool, twin_key))

    def open_effects(self, tool: str) -> list[EffectRow]:
        """The user's open, declared effects of a tool, as this turn last saw them."""
        known = self._session.effects | self.sent
        return [row for row in known.values() if row.tool == tool and row.is_open and row.exclusion]

    def twins(self, row: EffectRow, among: list[EffectRow]) -> list[EffectRow]:
        """The open effects that keep this one from starting."""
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
        """Commit the first send, or the wait for staff, together with all that led to it."""
        begin = self._hold if row.frozen.get("is_reviewed") else self._claim
        try:
            session = self._session
            row = row._replace(request_key=session.request_key, request_input=session.request_input)
            return await begin(row, events.CallStarted(call_id, row.id), also)
        except Duplicate:
            raise TwinIsOpen from None

    async def _hold(self, row: EffectRow, event: events.Event, also: Write) -> EffectRow:
        now, review = self._engine.now(), self._engine.definition.tools[row.tool].review
        assert review
        held = row._replace(state="awaiting_review", deadline=now + review.ttl_ms)

        def hold(sql: Sql) -> None:
            also(sql)
            if not reviews.hold(sql, held, now):
                raise _closed()

        await self._journal.commit(event, hold)
        self.sent[row.id] = held
        return held

    async def resend(self, row: EffectRow) -> EffectRow:
        """Send an unknown effect again under its key, unless it has been settled meanwhile."""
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
                raise EffectMoved if row.sends else _closed()

        await self._journal.commit(event, claim)
        self.sent[row.id] = claimed
        return claimed


def _closed() -> OncewardError:
    return OncewardError(ErrorCode.CONFIRMATION_STALE, "That confirmation is no longer open.")
