"""The real SQL on one in-memory SQLite database, reached over a network that can fail."""

import asyncio
import sqlite3
from types import SimpleNamespace

from onceward.store.database import Database, Sql, unavailable
from onceward.store.migrations import RUNTIME
from onceward.store.sqlite import SqliteConnection
from tests.simulation.scheduler import current_process, outside

KEYS = {"app": "ledger", "environment": "local", "app_release": None}


class _Connection(SqliteConnection):
    """Its `NOW_MS` is the simulated clock."""

    def __init__(self, chance):
        super().__init__(None)
        self._db.create_function("simulated_ms", 0, chance.now_ms)

    def execute(self, statement, values):
        return super().execute(statement.replace("NOW_MS", "simulated_ms()"), values)

    def execute_many(self, statement, values):
        super().execute_many(statement.replace("NOW_MS", "simulated_ms()"), values)

    def rows(self, query, *values):
        cursor = self._db.cursor()
        cursor.row_factory = sqlite3.Row
        return cursor.execute(query, values).fetchall()

    @property
    def changes(self):
        return self._db.total_changes


class SimulatedDatabase(Database):
    """Runs each transaction whole, after a random delay. `on_commit` follows each change."""

    def __init__(self, chance):
        super().__init__(SimpleNamespace(submit=self._submit), KEYS)
        self._chance = chance
        self.connection = _Connection(chance)
        self.on_commit = self.on_power_cut = None
        self._disk, self._is_synced = sqlite3.connect(":memory:"), True
        """Unless all is synced, `_disk` is the database as of its last durable commit."""
        self.is_gone = False
        self.connection.transact(lambda: RUNTIME.migrate(Sql(self.connection, KEYS)), write=True)

    def _submit(self, run, kind, how):
        durable = how.get("durable", True)
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        if self.is_gone:
            future.set_exception(unavailable("the simulation is over"))
        else:
            loop.call_later(self._chance.a_while(0.05), self._begin, run, kind, future, durable)
        return future

    def _begin(self, run, kind, future, durable):
        if kind == "write":
            self._chance.may_stop("before a commit", 0.004)
        asyncio.get_running_loop().call_soon(self._transact, run, kind, future, durable)

    def _transact(self, run, kind, future, durable):
        if self.is_gone:
            return None
        chance, connection, name = self._chance, self.connection, current_process().name
        before = connection.changes
        if not durable and self._is_synced:
            connection._db.backup(self._disk)
            self._is_synced = False
        try:
            if kind == "write" and chance.strikes("refused commit", 0.01, name):
                raise unavailable("it refused the transaction")
            result = connection.transact(lambda: run(connection), write=kind == "write")
        except Exception as error:
            return self._answer(future, future.set_exception, error)
        if connection.changes > before:
            self.on_commit()
            if durable:
                self._is_synced = True
            elif chance.strikes("power cut", 0.02):
                outside(chance.a_while(0.5), self._cut_power)
            chance.may_stop("after a commit", 0.006)
            if chance.strikes("lost commit acknowledgement", 0.02, name):
                return self._answer(future, future.set_exception, unavailable("it gave no answer"))
        elif result:
            chance.may_stop("after a read", 0.002)
        return self._answer(future, future.set_result, result)

    def end(self):
        self.connection.close()
        self._disk.close()

    def _cut_power(self):
        """Every process dies, and the commits that were not synced vanish."""
        if self.is_gone:
            return
        if not self._is_synced:
            self._disk.backup(self.connection._db)
        self._is_synced = True
        self.on_power_cut()

    def _answer(self, future, settle, value):
        outside(self._chance.a_while(0.05), lambda: future.done() or settle(value))
