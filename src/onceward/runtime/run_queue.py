"""The stored queue of async runs. Any process may take a run, under a lease that it renews."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress

from onceward._base.json_values import Json, digest, dumps
from onceward.errors import OncewardError
from onceward.ledger.worker import POLL_SECONDS
from onceward.session import updates
from onceward.store import runs
from onceward.store.database import Database, Sql
from onceward.store.heartbeat import Heartbeat
from onceward.store.runs import NewRun, RunRow
from onceward.store.signals import Alarm

_STOPS = "stops"


class RunQueue:
    def __init__(self, database: Database, heartbeat: Heartbeat) -> None:
        self._database = database
        self._heartbeat = heartbeat

    async def add(self, run: NewRun, accepted: tuple[str, Json] | None = None) -> bool:
        """Queue a run, unless it is a repeat. Return False if its id is that of another request.

        `accepted` is a session's id, and the update that tells its stream of the new run.
        """

        def store(sql: Sql) -> RunRow | None:
            if runs.add(sql, run) and accepted:
                updates.add(sql, run.session, *accepted)
            return runs.find(sql, run.id)

        row = await self._database.write(store)
        return bool(row and row.request in (run.request, digest(run.request)))

    async def note_sync(
        self,
        run_id: str,
        ids: tuple[str, str | None],
        request: str,
        status: str,
        reply: Json | None,
    ) -> None:
        """Store the status of a run that a request makes itself. `ids` are its session and user."""
        is_outcome = status == "success" or bool(reply and reply["result"]["effects"])
        text = dumps(reply) if reply else None
        noted = run_id, ids, request, status, text, is_outcome, self._heartbeat.lease_ms
        await self._database.write(lambda sql: runs.note_sync(sql, *noted))

    async def find(self, run_id: str, user_id: str | None = None) -> RunRow | None:
        return await self._database.read(lambda sql: runs.find(sql, run_id, user_id))

    async def unfinished(self, user_id: str) -> int:
        return await self._database.read(lambda sql: runs.unfinished(sql, user_id))

    async def stop(self, session_id: str, user_id: str | None) -> None:
        """Stop the session's calls that were answered with 202, in whichever process they run."""

        def mark(sql: Sql) -> None:
            if runs.stop(sql, session_id, user_id):
                sql.announce(_STOPS)

        await self._database.write(mark)

    async def until_stopped(self, run_id: str) -> None:
        """Return once `stop` has been called for a run."""
        alarm = Alarm()
        with self._database.listening(_STOPS, alarm.ring):
            while True:
                with suppress(OncewardError):
                    if (row := await self.find(run_id)) and row.is_stopped:
                        return
                await alarm.wait(POLL_SECONDS)

    async def claim(self, limit: int, running: Collection[str]) -> list[RunRow] | None:
        """Lease up to `limit` runs that are due, or return None if none is."""
        free = await self._database.read(lambda sql: runs.free(sql, limit))
        if not (ids := sorted({*free} - {*running})):
            return None
        claimed = await self._database.write(
            lambda sql: [runs.claim(sql, run_id, self._heartbeat.lease_ms) for run_id in ids]
        )
        return [row for row in claimed if row]

    def renewing(self, run_id: str) -> AbstractContextManager[None]:
        """Keep renewing a claimed run's lease until the block ends."""
        return self._heartbeat.renewing(runs.renew, run_id)

    async def finish(self, row: RunRow, status: str, reply: Json) -> None:
        """Store a run's reply. A run with a callback stays due until `called_back`."""

        def store(sql: Sql) -> None:
            if row.kind != "call":
                runs.finish(sql, row, status, dumps(reply), row.request)
            # No guardrail has seen a call's arguments, so only their hash is kept.
            elif runs.finish(sql, row, status, dumps(reply), digest(row.request)):
                ending = {key: reply["result"][key] for key in ("requestId", "status", "error")}
                session_id = reply["sessionInfo"]["sessionId"]
                updates.add(sql, row.session, session_id, {"type": "finished", **ending})

        await self._database.write(store)

    async def called_back(self, run_id: str) -> None:
        await self._database.write(lambda sql: runs.called_back(sql, run_id))

    async def postpone(self, run_id: str, milliseconds: int) -> None:
        await self._database.write(lambda sql: runs.renew(sql, [run_id], milliseconds))

    async def encrypt_old_callbacks(self, encrypt: Callable[[str], str]) -> None:
        """Rewrite the callbacks that the first release stored with their token in the clear."""

        def rewrite(sql: Sql) -> None:
            for run_id, text in runs.unsealed_callbacks(sql):
                runs.replace_callback(sql, run_id, encrypt(text))

        await self._database.write(rewrite)
