"""The stored queue of async runs. Any process may take a run, under a lease that it renews."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

from onceward.store import runs
from onceward.store.database import Database, Sql
from onceward.store.heartbeat import Heartbeat
from onceward.store.runs import RunRow


class RunQueue:
    def __init__(self, database: Database, heartbeat: Heartbeat) -> None:
        self._database = database
        self._heartbeat = heartbeat

    async def add(
        self, run_id: str, session_uid: str, request: str, callback: str | None
    ) -> RunRow | None:
        """Store a run unless one has this id already, and return the stored one."""

        def store(sql: Sql) -> RunRow | None:
            runs.add(sql, run_id, session_uid, request, callback)
            return runs.find(sql, run_id)

        return await self._database.write(store)

    async def find(self, run_id: str) -> RunRow | None:
        return await self._database.read(lambda sql: runs.find(sql, run_id))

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

    async def finish(self, run_id: str, status: str, reply: str) -> None:
        """Store a run's reply. A run with a callback stays due until `called_back`."""
        await self._database.write(lambda sql: runs.finish(sql, run_id, status, reply))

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
