"""The calls for staff: reviewing and settling actions, and answering handed-off conversations."""

from collections.abc import Mapping
from typing import Any, Literal

from onceward._base.json_values import digest, dumps
from onceward.errors import input_error
from onceward.ledger import effects
from onceward.ledger.ledger import Ledger
from onceward.ledger.records import effect_record
from onceward.ledger.staff_calls import check_not_expired
from onceward.results import EffectRecord, EffectState
from onceward.runtime.admin import Admin, staff_actor
from onceward.session import events
from onceward.session.journal import Journal
from onceward.store.journal import RequestRow, request, save_request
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
        return check_not_expired(
            await self.ledger.review(effect_id, reviewer_id, approve, auth=auth)
        )

    async def post(
        self, session_id: str, author: str, text: str, *, request_id: str | None = None
    ) -> None:
        """Add a reply from staff to a conversation. The user and the agent both see it.

        A repeat with the same `request_id` adds nothing, so a lost answer is safe to retry.

        Raises:
            OncewardError: INPUT_INVALID if there is no such session, the text is empty, or the
                `request_id` was used for another reply.
        """
        said = checked(Chat(text), {"session_id": session_id}, self._engine.services.secrets).input
        assert isinstance(said, Chat)
        event = events.StaffSaid(check_name("author", author), said.message)
        key = None if request_id is None else digest("post", check_name("request_id", request_id))
        await self._append(session_id, event, "session.posted", author, key)

    async def release(self, session_id: str, *, by: str | None = None) -> None:
        """Give a conversation that was handed off to staff back to the agent.

        `by` names the member of staff who does that, for the audit trail.

        Raises:
            OncewardError: INPUT_INVALID if there is no such session.
        """
        await self._append(session_id, events.Released(), "session.released", by)

    async def _append(
        self, session_id: str, event: events.Event, act: str, by: str | None, key: str | None = None
    ) -> None:
        actor = staff_actor(by)
        sessions, absent = (
            self._engine.sessions,
            input_error(f"There is no session {session_id!r}."),
        )
        if not (found := await sessions.find(session_id, None)):
            raise absent
        async with sessions.lease(session_id, found.user_id or None) as journal:
            if journal.lease.uid != found.uid:  # it was deleted while we waited for the lease
                raise absent
            is_needed = journal.state.is_handed_off or not isinstance(event, events.Released)
            if is_needed and not (key and await self._is_repeat(journal, key, event)):
                journal.append(event)
                journal.record_act(act, actor)
            await journal.release()

    async def _is_repeat(self, journal: Journal, key: str, event: events.Event) -> bool:
        """Return whether an event was stored under this key. If not, the next commit notes it."""
        uid, row = journal.lease.uid, RequestRow(digest(dumps(event)), None)
        earlier = await self._engine.database.read(lambda sql: request(sql, uid, key))
        if not earlier:
            journal.defer(lambda sql: save_request(sql, uid, key, row))
        elif earlier != row:
            raise input_error("This request id has already been used for another reply.")
        return bool(earlier)
