"""Reading, settling and deleting stored sessions and effects, outside any turn."""

from collections.abc import Callable
from typing import Any, Literal

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, plain
from onceward._base.suggestions import unknown_name
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger import effects, retention
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.stored_outcome import with_outcome
from onceward.memory import records as memory
from onceward.results import EffectRecord, EffectState, Result
from onceward.session import sessions
from onceward.session.ids import check_session_id
from onceward.session.transcript import history
from onceward.store import attachments, rates
from onceward.store.database import Sql
from onceward.turn.effect_views import effect_record
from onceward.turn.engine import Engine
from onceward.turn.request import check_name
from onceward.turn.result import draft_of
from onceward.turn.start import lapsed

RESOLVE_MARGIN_MS = 60_000
"""How long after its deadline a send may still reach the backend, as far as we assume."""


class Admin:
    """The part of `Runtime` that reads and deletes stored data.

    A method that takes a `user_id` raises AUTH_REJECTED unless that user owns the session. Without
    a `user_id` it reaches any session, so leave it out only for staff.
    """

    _engine: Engine

    async def history(self, session_id: str, user_id: str | None = None) -> list[Json]:
        """Return a conversation as its user saw it. An entry has a `role`, `content` and `at`."""
        return await history(self._engine.sessions.events(session_id, user_id))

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

    async def clear_session(self, session_id: str, user_id: str | None = None) -> None:
        """Delete a session and its token, once no turn is running in it.

        The records of its declared effects are kept.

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
            return True

        leases = engine.sessions.leases
        await leases.when_free(clear, leases.deadline())
        engine.sessions.evict(uids)

    async def erase_user(self, user_id: str) -> None:
        """Delete all that is stored of a user. Of their effects, only the id and state remain.

        Raises:
            OncewardError: TOOL_EXECUTION_UNCERTAIN while one of their effects is open, and then
                nothing is deleted. SESSION_STORE_UNAVAILABLE if the data may still be in the
                database's files, and then you should call this again.
        """
        owner = effects.owner_of(check_name("user_id", user_id), "")

        def erase(sql: Sql) -> list[str]:
            uids = sessions.erase(sql, user_id)  # first, so that no turn can start an effect now
            _erase_effects(sql, [owner], self._engine.now())
            memory.erase(sql, user_id)
            attachments.erase(sql, user_id)
            return uids

        await self._erase(erase)

    async def erase_session(self, session_id: str) -> None:
        """Do what `erase_user` does for a session with no user, even an expired or cleared one."""

        def erase(sql: Sql) -> list[str]:
            uids = sessions.erase_anonymous(sql, check_session_id(session_id))
            if sessions.find(sql, session_id):
                raise input_error(f"The session {session_id} has a user. Erase that user instead.")
            _erase_effects(sql, retention.anonymous_owners(sql, session_id), self._engine.now())
            attachments.erase_anonymous(sql, session_id)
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

    async def effects(self, state: str | None = None) -> list[EffectRecord]:
        """Return the app's effects, oldest first.

        Args:
            state: Lists only those in this state. The `unknown` ones need somebody's attention.
        """
        if state is not None and state not in list(EffectState):
            raise input_error(unknown_name("state", state, map(str, EffectState)))
        wanted, now = state and str(state), self._engine.now()
        rows = await self._engine.database.read(lambda sql: effects.in_state(sql, wanted, now))
        return [effect_record(row, self._engine) for row in rows]

    async def resolve(
        self, effect_id: str, outcome: Literal["succeeded", "failed"], data: Any = None
    ) -> EffectRecord:
        """Settle an unknown effect, once you have found out from the backend what happened.

        Args:
            effect_id: The effect's id.
            outcome: What happened. The user is told in their next result.
            data: What the tool would have returned.

        Returns:
            The effect as it now stands.

        Raises:
            OncewardError: INPUT_INVALID if the effect is not `unknown`. TOOL_EXECUTION_UNCERTAIN if
                you say `failed` while the call could still reach the backend.
        """
        if outcome not in ("succeeded", "failed"):
            raise input_error(f"outcome must be succeeded or failed, not {outcome!r}.")
        try:
            data = plain(data, self._engine.definition.secrets)
        except ValueError as error:
            raise input_error(f"data cannot be stored: {error}") from None
        failure = Failure(ErrorCode.TOOL_FAILED, "It was looked into, and it did not take effect.")
        settled = (
            Outcome("succeeded", data)
            if outcome == "succeeded"
            else Outcome("failed", data, failure)
        )

        def settle(sql: Sql) -> EffectRow:
            now = self._engine.now()
            if not (row := effects.find(sql, check_name("effect_id", effect_id), now)):
                raise input_error(f"There is no effect {effect_id!r}.")
            if row.state != "unknown":
                raise input_error(f"{row.id} is {row.state}, not unknown.", state=row.state)
            if outcome == "failed":
                _check_cannot_land(row, now)
            row = with_outcome(row, settled, self._engine.definition.tools.get(row.tool))
            if not effects.resolve(sql, row, now):
                raise input_error(f"{row.id} changed just now. Look at it again.")
            return row._replace(resolved=True, updated_at=now)

        return effect_record(await self._engine.database.write(settle), self._engine)

    async def sweep(self) -> None:
        """Delete what has expired. A runtime that is in use does this by itself, once a minute."""
        engine, now = self._engine, self._engine.now()
        while await engine.database.write(lambda sql: sessions.sweep(sql, now)):
            pass
        sweeps = [effects.sweep, retention.sweep_orphans, memory.sweep, attachments.sweep]
        sweeps += [rates.sweep, engine.tokens.sweep]
        await engine.database.write(lambda sql: [sweep(sql, now) for sweep in sweeps])
        if days := engine.definition.effects.retention_days:
            before = now - round(days * 86_400_000)
            while await engine.database.write(lambda sql: retention.age(sql, before)):
                pass


def _erase_effects(sql: Sql, owners: list[str], now: int) -> None:
    rows = (row for owner in owners for row in effects.outstanding(sql, owner, now))
    if ids := [row.id for row in rows if row.is_open]:
        message = f"These effects of the user must be settled first: {', '.join(ids)}."
        raise OncewardError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, effects=ids)
    for owner in owners:
        retention.erase(sql, owner)


def _check_cannot_land(row: EffectRow, now: int) -> None:
    if (safe_at := (row.deadline or 0) + RESOLVE_MARGIN_MS) > now:
        moment = as_datetime(safe_at).isoformat()
        message = f"{row.id} may still take effect. It can be resolved as failed from {moment}."
        raise OncewardError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, notBefore=moment)
