"""The calls for staff: reviewing and settling actions, and answering handed-off conversations."""

from collections.abc import Mapping
from typing import Any, Literal

from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import effects
from onceward.ledger.ledger import Ledger
from onceward.ledger.records import effect_record
from onceward.results import EffectRecord, EffectState
from onceward.runtime.admin import Admin
from onceward.session import events
from onceward.turn.request import Chat, checked
from onceward.validate import check_member, check_name


class Staff(Admin):
    """The part of `Runtime` that staff use."""

    ledger: Ledger

    async def effects(self, state: str | None = None) -> list[EffectRecord]:
        """Return the app's effects, oldest first.

        Args:
            state: Lists only those in this state. The `unknown` ones need somebody's attention.
        """
        wanted = None if state is None else check_member("state", state, EffectState)
        now = self._engine.now()
        rows = await self._engine.database.read(lambda sql: effects.in_state(sql, wanted, now))
        return [effect_record(row, self._engine.ledger) for row in rows]

    async def resolve(
        self, effect_id: str, outcome: Literal["succeeded", "failed"], data: Any = None
    ) -> EffectRecord:
        """Settle an unknown effect, as `Ledger.resolve` does. The user's next result says so."""
        return await self.ledger.resolve(effect_id, outcome, data)

    async def review(
        self,
        effect_id: str,
        reviewer_id: str,
        approve: bool,
        *,
        auth: Mapping[str, str | None] | None = None,
    ) -> EffectRecord:
        """Run or decline an effect that awaits review, as `Ledger.review` does.

        Raises:
            OncewardError: As `Ledger.review`, and CONFIRMATION_STALE if the review expired.
        """
        effect = await self.ledger.review(effect_id, reviewer_id, approve, auth=auth)
        if effect.state == "expired":
            message = f"The review of {effect.id} has expired."
            raise OncewardError(ErrorCode.CONFIRMATION_STALE, message)
        return effect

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
