"""What a host or an operator can do with stored sessions and effects, outside any turn."""

from typing import Any, Literal

from agent_core.errors import unknown_name
from agent_core.types import Json
from agent_runtime.clock import as_datetime
from agent_runtime.errors import AgentRuntimeError, ErrorCode, input_error
from agent_runtime.results import EffectRecord, EffectState, Result
from agent_runtime.store import attachments, effects, journal, memory, rates, sessions
from agent_runtime.store.database import Sql
from agent_runtime.store.effects import EffectRow
from agent_runtime.turn import report
from agent_runtime.turn.engine import Engine
from agent_runtime.turn.events import Failure, Outcome
from agent_runtime.turn.history import history
from agent_runtime.turn.opening import lapsed
from agent_runtime.turn.request import check_name, check_session_id
from agent_runtime.turn.sending import with_outcome
from agent_runtime.values import plain

RESOLVE_MARGIN_MS = 60_000
"""How long past its deadline a send is taken to be still on its way."""


class Records:
    """A `user_id`, where one is given, must be the session's owner. Without one, any is read."""

    _engine: Engine

    async def history(self, session_id: str, user_id: str | None = None) -> list[Json]:
        """The conversation as people read it. Each entry has a `role`, `content` and `at`."""

        def read(sql: Sql) -> list[Json]:
            session = self._engine.find(sql, session_id, user_id)
            return list(history(journal.entries(sql, session.uid), session_id)) if session else []

        return await self._engine.database.read(read)

    async def pending(self, session_id: str, user_id: str | None = None) -> Result | None:
        """The question that waits for the user, as the result that would ask it."""
        found = await self._engine.look(session_id, user_id)
        if not found or not found.state.pause or lapsed(found.state, self._engine.now()):
            return None
        return Result(session_id=session_id, request_id="", **report.ended(found.state, None))

    async def is_handed_off(self, session_id: str, user_id: str | None = None) -> bool:
        found = await self._engine.look(session_id, user_id)
        return bool(found and found.state.is_handed_off)

    async def clear_session(self, session_id: str, user_id: str | None = None) -> None:
        """Delete a session and its token, once no turn is running in it. Its effects stay."""
        engine = self._engine

        def clear(sql: Sql) -> bool:
            if session := sessions.find(sql, check_session_id(session_id)):
                if not sessions.clear(sql, session, user_id, engine.now()):
                    return False
                engine.tokens.forget(session.uid)
            return True

        await engine.leases.when_free(clear, engine.leases.deadline())
        for key in [key for key in engine.cache if key[0] == session_id]:
            del engine.cache[key]

    async def erase_user(self, user_id: str) -> None:
        """Delete all that is stored of a user. It is refused while one of their effects is open."""
        engine, owner = self._engine, effects.owner_of(check_name("user_id", user_id), "")

        def erase(sql: Sql) -> list[str]:
            uids = sessions.erase(sql, user_id)  # first, so that no turn can start an effect now
            if ids := [
                row.id for row in effects.outstanding(sql, owner, engine.now()) if row.is_open
            ]:
                message = f"These effects of the user must be settled first: {', '.join(ids)}."
                raise AgentRuntimeError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, effects=ids)
            effects.erase(sql, owner)
            memory.erase(sql, user_id)
            attachments.erase(sql, user_id)
            return uids

        for uid in await engine.database.write(erase):
            engine.tokens.forget(uid)
        for key in [key for key in engine.cache if key[1] == user_id]:
            del engine.cache[key]
        await engine.database.submit(lambda connection: connection.scrub())

    async def effects(self, state: str | None = None) -> list[EffectRecord]:
        """The app's effects, oldest first. Those that are `unknown` need somebody's attention."""
        if state is not None and state not in list(EffectState):
            raise input_error(unknown_name("state", state, map(str, EffectState)))
        wanted, now = state and str(state), self._engine.now()
        rows = await self._engine.database.read(lambda sql: effects.in_state(sql, wanted, now))
        return [report.record(row, self._engine.guards) for row in rows]

    async def resolve(
        self, effect_id: str, outcome: Literal["succeeded", "failed"], data: Any = None
    ) -> EffectRecord:
        """Settle an unknown effect, once you have found out from the backend what happened."""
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
            if not effects.resolve(sql, row := with_outcome(row, settled), now):
                raise input_error(f"{row.id} changed just now. Look at it again.")
            return row._replace(resolved=True, updated_at=now)

        return report.record(await self._engine.database.write(settle), self._engine.guards)

    async def sweep(self) -> None:
        """Delete what has expired. A runtime that is in use does this by itself, once a minute."""
        engine, now = self._engine, self._engine.now()
        while await engine.database.write(lambda sql: sessions.sweep(sql, now)):
            pass
        sweeps = effects.sweep, memory.sweep, attachments.sweep, rates.sweep, engine.tokens.sweep
        await engine.database.write(lambda sql: [sweep(sql, now) for sweep in sweeps])


def _check_cannot_land(row: EffectRow, now: int) -> None:
    if (safe_at := (row.deadline or 0) + RESOLVE_MARGIN_MS) > now:
        moment = as_datetime(safe_at).isoformat()
        message = f"{row.id} may still take effect. It can be resolved as failed from {moment}."
        raise AgentRuntimeError(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, notBefore=moment)
