"""The calls for staff: reviewing an action, and answering in a handed-off conversation."""

import asyncio
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from onceward.context import TurnContext
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import effects, reviews
from onceward.ledger.effects import EffectRow
from onceward.ledger.review_executor import ReviewExecutor
from onceward.results import EffectRecord
from onceward.runtime.admin import Admin
from onceward.runtime.conversation import Listener
from onceward.session import events
from onceward.store.database import Sql
from onceward.turn.effect_views import effect_record
from onceward.turn.request import Chat, check_name, check_token, checked


class Staff(Admin, ABC):
    """The part of `Runtime` that staff use."""

    _turns: "set[asyncio.Task[Any]]"

    async def review(
        self,
        effect_id: str,
        reviewer_id: str,
        approve: bool,
        *,
        auth: Mapping[str, str | None] | None = None,
    ) -> EffectRecord:
        """Run or decline an effect that awaits review. The first decision on it stands.

        Args:
            effect_id: The effect's id, as `effects("awaiting_review")` lists it.
            reviewer_id: Who decides. It cannot be the user whose action this is.
            approve: True runs the action, and False declines it.
            auth: `{"token": ...}`, for a tool that needs a token after the user's own has expired.

        Returns:
            The effect as it now stands, with its outcome if it ran.

        Raises:
            OncewardError: INPUT_INVALID if there is no such review, AUTH_REJECTED for the user's
                own action, and CONFIRMATION_STALE if the review expired or the tool has changed.
        """
        check_name("reviewer_id", reviewer_id)
        if not isinstance(approve, bool):
            raise input_error(f"approve must be True or False, not {approve!r}.")
        self._check_can_run_tools()
        work = self._review(
            check_name("effect_id", effect_id), reviewer_id, approve, check_token(auth)
        )
        self._turns.add(task := asyncio.create_task(work))
        task.add_done_callback(self._turns.discard)
        return effect_record(await asyncio.shield(task), self._engine)

    async def post(self, session_id: str, author: str, text: str) -> None:
        """Add a reply from staff to a conversation. The user and the agent both see it.

        Raises:
            OncewardError: INPUT_INVALID if there is no such session, or the text is empty.
        """
        said = checked(Chat(text), {"session_id": session_id}, self._engine.services.secrets).input
        assert isinstance(said, Chat)
        await self._append(session_id, events.StaffSaid(check_name("author", author), said.message))

    async def release(self, session_id: str) -> None:
        """Give a conversation that was handed off to staff back to the agent.

        Raises:
            OncewardError: INPUT_INVALID if there is no such session.
        """
        await self._append(session_id, events.Released())

    async def _append(self, session_id: str, event: events.Event) -> None:
        sessions, absent = (
            self._engine.sessions,
            input_error(f"There is no session {session_id!r}."),
        )
        if not (found := await sessions.find(session_id, None)):
            raise absent
        async with sessions.lease(session_id, found.user_id or None) as journal:
            if journal.lease.uid != found.uid:  # it was deleted while we waited for the lease
                raise absent
            if journal.state.is_handed_off or not isinstance(event, events.Released):
                journal.append(event)
            await journal.release()

    async def _review(
        self, effect_id: str, reviewer_id: str, approve: bool, token: str | None
    ) -> EffectRow:
        engine = self._engine

        def look(sql: Sql) -> tuple[EffectRow, str | None]:
            now = engine.now()
            row = _reviewable(effects.find(sql, effect_id, now), effect_id, reviewer_id)
            if not approve:
                reviews.decline(sql, effect_id, reviewer_id, now)
            remembered = engine.tokens.recall(sql, row.session, now)
            return effects.find(sql, effect_id, now) or row, remembered

        row, remembered = await engine.database.write(look)
        if row.state != "awaiting_review":
            return row
        tool = engine.definition.tools.get(row.tool)
        if not tool or not tool.matches(row.frozen["fingerprint"]):
            message = f"{row.tool} has changed since the user approved it. It can only be declined."
            raise OncewardError(ErrorCode.CONFIRMATION_STALE, message)
        scope = TurnContext(
            services=self._engine.services,
            session_id=row.session_id or "",
            session_uid=row.session,
            reviewed_effect=row.id,
            user_id=row.user_id,
            request_id=str(uuid.uuid4()),
            token=token or remembered,
            listeners=self._listeners(None),
        )
        if tool.admit:
            tool.admit(scope.token)
        return await ReviewExecutor(engine.ledger, scope).run(row._replace(reviewer=reviewer_id))

    @abstractmethod
    def _check_can_run_tools(self) -> None: ...

    @abstractmethod
    def _listeners(self, stream: Listener | None) -> tuple[Listener, ...]: ...


def _reviewable(row: EffectRow | None, effect_id: str, reviewer_id: str) -> EffectRow:
    if not row or not row.frozen.get("is_reviewed") or not row.was_approved:
        raise input_error(f"There is no effect {effect_id!r} to review.")
    if reviewer_id == row.user_id:
        raise OncewardError(ErrorCode.AUTH_REJECTED, "Nobody can review their own action.")
    if row.state == "expired":
        raise OncewardError(ErrorCode.CONFIRMATION_STALE, f"The review of {row.id} has expired.")
    return row
