"""Every wait on the database ends, and no everyday query reads a whole table."""

import asyncio
import re
from contextlib import closing, suppress

import httpx2
import pytest

from onceward.server.app import Service
from onceward.session.store import JOURNAL_PAGE
from onceward.store import database, scheduler
from onceward.store import postgres as postgres_store
from tests.support.apps import RENT, User, code, states
from tests.support.stores import connect, query

UNAVAILABLE = "SESSION_STORE_UNAVAILABLE"


@pytest.mark.heavy
async def test_waits_for_a_locked_database_do_not_add_up(start, bank, store, monkeypatch):
    runtime = await start(*bank.tools)
    users = [User(runtime, f"s{n % 50}") for n in range(200)]
    asked = await users[0].invoke("transfer", RENT)
    with closing(connect(store)) as other, monkeypatch.context() as patch:
        other.execute("BEGIN")
        if store.startswith("sqlite"):
            other.execute("UPDATE onceward_sessions SET seq = seq")
        else:
            other.execute("LOCK TABLE onceward_sessions")
        patch.setattr(scheduler, "TIME_LIMIT", 1)
        # One after another, these waits would outlast the test's own time limit.
        results = await asyncio.gather(*(user.confirm(asked) for user in users))
    assert ({code(result) for result in results}, bank.received) == ({UNAVAILABLE}, [])
    assert states(await users[0].confirm(asked)) == [("transfer", "succeeded")]


@pytest.mark.heavy
async def test_a_server_that_stops_answering_is_given_up_on(start, bank, postgres, monkeypatch):
    flowing = asyncio.Event()
    flowing.set()

    async def pipe(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                await flowing.wait()
                writer.write(data)

    async def relay(reader, writer):
        theirs, to_them = await asyncio.open_connection("127.0.0.1", postgres.port)
        relays.append(asyncio.gather(pipe(reader, to_them), pipe(theirs, writer)))

    relays = []
    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        port = proxy.sockets[0].getsockname()[1]
        url = postgres.new_store().replace(f":{postgres.port}/", f":{port}/")
        user = User(await start(*bank.tools, session_store=url))
        asked = await user.invoke("transfer", RENT)
        with monkeypatch.context() as patch:
            patch.setattr(scheduler, "TIME_LIMIT", 1)
            flowing.clear()
            refused = await user.confirm(asked)
        assert (code(refused), "127.0.0.1" in refused.error.message) == (UNAVAILABLE, False)
        flowing.set()
        assert states(await user.confirm(asked)) == [("transfer", "succeeded")]
        await user.runtime.dispose()
        await asyncio.gather(*relays)
    assert len(bank.received) == 1


@pytest.mark.heavy
async def test_behind_pgbouncer_turns_succeed_and_leave_no_setting(start, bank, pgbouncer):
    async def pay(runtime, n):
        user = User(runtime, f"s{n}", f"u{n}")
        asked = await user.invoke("transfer", RENT)
        return await asyncio.gather(user.confirm(asked), user.confirm(asked))

    runtimes = [await start(*bank.tools, session_store=pgbouncer) for _ in range(2)]
    pairs = await asyncio.gather(*(pay(runtimes[n % 2], n) for n in range(60)))
    assert {result.status for pair in pairs for result in pair} == {"completed"}
    assert len(bank.received) == 60

    left = """SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'timeout|commit'
        UNION SELECT name FROM pg_prepared_statements"""
    with closing(connect(pgbouncer)) as one, closing(connect(pgbouncer)) as another:
        for each in (one, another):  # which between them hold both of the server's connections
            each.execute("BEGIN")
            assert each.execute(left).fetchall() == []


async def test_sqlite_syncs_to_the_disk_itself(start, tmp_path):
    runtime = await start(session_store=f"sqlite:///{tmp_path}/state.db")
    asked = [f"PRAGMA {name}" for name in ("fullfsync", "synchronous")]
    found = await runtime._engine.database.read(lambda sql: [sql.one(each) for each in asked])
    assert found == [(1,), (2,)]


async def test_other_turns_go_on_while_a_long_history_is_read(start, bank, store):
    runtime = await start(*bank.tools)
    for _ in range(2 * JOURNAL_PAGE):
        await User(runtime).invoke("balance")
    pages, read = [], database.Sql.all

    def counted(sql, statement, **values):
        pages.append(len(rows := read(sql, statement, **values)))
        return rows

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database.Sql, "all", counted)
        history = await runtime.history("s1", "u1")
    assert [entry["role"] for entry in history].count("tool") == 2 * JOURNAL_PAGE
    assert max(pages) == JOURNAL_PAGE


def fill(store, table, **columns):
    """Add 4,096 copies of a table's first row, each with its own number in these columns."""
    with closing(connect(store)) as db:
        names = [column[0] for column in db.execute(f"SELECT * FROM {table}").description]
        values = ", ".join(columns.get(name, name) for name in names)
        db.execute(
            f"""WITH RECURSIVE up(n) AS (SELECT 1 UNION SELECT n + 1 FROM up WHERE n < 4096)
            INSERT INTO {table} SELECT {values} FROM up, (SELECT * FROM {table} LIMIT 1) one"""
        )


def rows_read(connection, statement, values):
    """About how many rows the database goes through, for a statement whose effect is undone."""
    connection.execute("SAVEPOINT counting", {})
    db = connection._db
    if isinstance(connection, postgres_store.PostgresConnection):
        plan = str(connection.execute(f"EXPLAIN ANALYZE {statement}", values).fetchall())
        count = sum(map(int, re.findall(r"(?:Removed by \w+: |\) \(actual .*? rows=)(\d+)", plan)))
    else:
        steps = []
        db.set_progress_handler(lambda: steps.append(1), 5)
        connection.execute(statement, values).fetchall()
        db.set_progress_handler(None, 0)
        count = len(steps)
    db.execute("ROLLBACK TO counting")
    return count


async def test_everyday_work_reads_few_rows_of_a_large_store(start, bank, store, monkeypatch):
    runtime = await start(*bank.tools, effects={"retention_days": 90})
    await User(runtime, "old", "old").do("transfer", RENT)
    own = {name: f"'{name}' || n" for name in ("id", "uid", "session", "request_key", "exclusion")}
    fill(store, "onceward_ledger", **own, owner="'user:' || (n % 2 * n)")
    fill(store, "onceward_sessions", **own, user_id="'u-' || n", expires_at="expires_at + n")
    if not store.startswith("sqlite"):
        query(store, "ANALYZE onceward_ledger, onceward_sessions")

    heavy = {}

    def watched(method):
        def run(sql, statement, /, **values):
            if (count := rows_read(sql.connection, statement, values | sql._keys)) > 1000:
                heavy[statement] = count
            return method(sql, statement, **values)

        return run

    for name in ("all", "change", "add"):
        monkeypatch.setattr(database.Sql, name, watched(getattr(database.Sql, name)))
    await User(runtime, "busy", "0").do("transfer", RENT)  # who owns half of the effects
    await User(runtime, "visit", None).do("transfer", RENT)
    transport = httpx2.ASGITransport(Service(runtime).app)
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        for path in (
            *(f"effects?state={state}" for state in ("unknown", "awaiting_review", "expired")),
            *("effects?", "effects?userId=7", "effects?userId=7&state=succeeded"),
            *("sessions?", "sessions?userId=old", "sessions?handedOff=true"),
        ):
            assert (await client.get(f"/v1/{path}&limit=5")).status_code == 200
        assert (await client.get("/metrics")).status_code == 200
    await runtime.sweep()
    await runtime.clear_session("busy")
    await runtime.erase_user("old")
    await runtime.erase_session("visit")
    assert heavy == {}
