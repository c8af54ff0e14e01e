"""Reading and deleting stored sessions and effects, outside any turn."""

from collections.abc import Callable

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import audit, changes, effects, retention
from onceward.ledger.effects import EffectRow
from onceward.ledger.records import effect_view
from onceward.memory import records as memory
from onceward.results import Result
from onceward.session import sessions
from onceward.session.ids import check_session_id
from onceward.session.transcript import History
from onceward.store import attachments, signals
from onceward.store.database import Sql
from onceward.turn.engine import Engine
from onceward.turn.result import draft_of
from onceward.turn.start import lapsed
from onceward.validate import check_name


class Admin:
    """The part of `Runtime` that reads and deletes stored data.

    A method that takes a `user_id` raises AUTH_REJECTED unless that user owns the session. Without
    a `user_id` it reaches any session, so leave it out only for staff.
    """

    _engine: Engine

    async def history(self, session_id: str, user_id: str | None = None) -> list[Json]:
        """Return a conversation as its user sees it. An entry has a `role`, `content` and `at`.

        An action has one entry, with its `effectId`, which shows its current `state` and outcome.
        """
        engine, history = self._engine, History()
        if not (session := await engine.sessions.find(session_id, user_id)):
            return []
        async for entry, event in engine.sessions.events_of(session, session_id):
            history.add(entry, event)

        def moved(sql: Sql) -> list[EffectRow]:
            states = effects.states_in_session(sql, session.uid, now := engine.now())
            ids = (
                id
                for id in history.actions
                if id not in states or not history.shows(id, states[id][0])
            )
            rows = (effects.find(sql, id, now) for id in ids)  # A tombstone is in no session.
            return [row for row in rows if row and not history.shows(row.id, row.state)]

        rows = await engine.database.read(moved) if history.actions else []
        history.update(effect_view(row, engine.ledger) for row in rows)
        return history.entries

    async def pending(self, session_id: str, user_id: str | None = None) -> Result | None:
        """Return the question that waits for the user, as the result that asked it, or None."""
        found = await self._engine.sessions.read(session_id, user_id)
        if not found or not found.state.pause or lapsed(found.state, self._engine.now()):
            return None
        return draft_of(found.state, None).finish(session_id, request_id="")

    async def is_handed_off(self, session_id: str, user_id: str | None = None) -> bool:
        """Return whether a person has taken a conversation over from the agent."""
        found = await self._engine.sessions.read(session_id, user_id)
        return bool(found and found.state.is_handed_off)

    async def clear_session(
        self, session_id: str, user_id: str | None = None, *, by: str | None = None
    ) -> None:
        """Delete a session and its token, once no turn is running in it.

        The records of its declared effects are kept. If staff delete it, `by` names who, for the
        audit trail.

        Raises:
            OncewardError: SESSION_BUSY if a turn keeps running for longer than `session.wait_ms`.
        """
        engine, uids = self._engine, set[str]()

        def clear(sql: Sql) -> bool:
            if session := sessions.find(sql, check_session_id(session_id)):
                if not sessions.clear(sql, session, user_id, engine.now()):
                    return False
                engine.tokens.forget(session.uid)
                uids.add(session.uid)
                sql.announce(signals.of_session(session_id))
                if by is not None:
                    ids = {"session_id": session_id, "user_id": session.user_id}
                    changes.record_act(sql, "session.deleted", staff_actor(by), engine.now(), **ids)
            return True

        leases = engine.sessions.leases
        await leases.when_free(clear, leases.deadline())
        engine.sessions.evict(uids)

    async def erase_user(self, user_id: str, *, by: str | None = None) -> None:
        """Delete all that is stored of a user. Their effects keep only an id, a state and moves.

        `by` names the member of staff who erases them, for the audit trail.

        Raises:
            OncewardError: TOOL_EXECUTION_UNCERTAIN while one of their effects is open, and then
                nothing is deleted. SESSION_STORE_UNAVAILABLE if the data may still be in the
                database's files, and then you should call this again.
        """
        owner = effects.owner_of(check_name("user_id", user_id), "")

        def erase(sql: Sql) -> list[str]:
            uids = sessions.erase(sql, user_id)  # first, so that no turn can start an effect now
            retention.erase(sql, [owner], self._engine.now())
            memory.erase(sql, user_id)
            attachments.erase(sql, user_id)
            changes.forget_user(sql, user_id)
            changes.record_act(sql, "user.erased", staff_actor(by), self._engine.now())
            return uids

        await self._erase(erase)

    async def erase_session(self, session_id: str, *, by: str | None = None) -> None:
        """Do what `erase_user` does for a session with no user, even an expired or cleared one."""

        def erase(sql: Sql) -> list[str]:
            uids = sessions.erase_anonymous(sql, check_session_id(session_id))
            if sessions.find(sql, session_id):
                raise input_error(f"The session {session_id} has a user. Erase that user instead.")
            retention.erase(sql, retention.anonymous_owners(sql, session_id), self._engine.now())
            attachments.erase_anonymous(sql, session_id)
            changes.forget_session(sql, session_id)
            changes.record_act(sql, "session.erased", staff_actor(by), self._engine.now())
            return uids

        await self._erase(erase)

    async def _erase(self, erase: Callable[[Sql], list[str]]) -> None:
        """Run a deletion that returns the uids of its sessions, and remove every copy of them."""
        engine = self._engine
        uids = set(await engine.database.write(erase, bulk=True))
        for uid in uids:
            engine.tokens.forget(uid)
        engine.sessions.evict(uids)
        try:
            await engine.database.submit(lambda connection: connection.scrub())
        except OncewardError as error:
            message = (
                "The data is deleted, but a copy is still in the database's log, because another "
                "process, such as a backup, is using that. Erase it again when that has finished."
            )
            raise OncewardError(ErrorCode.SESSION_STORE_UNAVAILABLE, message) from error


def staff_actor(name: str | None) -> str:
    """Check the name of a member of staff, if one is given, and return them as an actor."""
    return audit.staff(None if name is None else check_name("by", name))
