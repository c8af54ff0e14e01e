from onceward import Ledger, Pending, tool
from onceward.platform.store import apps
from onceward.platform.store.schema import PLATFORM
from onceward.store.connect import open_database
from tests.support.stores import query


async def test_a_purge_reaches_every_table_that_holds_an_apps_rows(tmp_path):
    url = f"sqlite:///{tmp_path / 'platform.db'}"
    await (await open_database(url, "", "", PLATFORM)).close()
    tables = query(url, "SELECT name, sql FROM sqlite_master WHERE type = 'table'")
    of_apps = {
        name.removeprefix("onceward_")
        for name, sql in tables
        if ("app",) in query(url, f"SELECT name FROM pragma_table_info('{name}')")
        and "ON DELETE CASCADE" not in sql
    }
    assert "uses" in of_apps
    assert of_apps <= {*apps._RUNTIME_TABLES}


async def test_a_purge_never_deletes_an_open_effect(store):
    def pay(is_slow: bool):
        return Pending("p1") if is_slow else "paid"

    database = await open_database(store, "", "", PLATFORM)
    try:
        async with await Ledger.open(store, tools=[tool(pay)], worker=False) as ledger:
            for is_slow in False, True:
                await ledger.run("pay", {"is_slow": is_slow}, key=str(is_slow), user_id="u1")
        [(app,)] = query(store, "SELECT DISTINCT app FROM onceward_ledger")
        await database.write(lambda sql: apps.purge(sql, app))
    finally:
        await database.close()
    assert query(store, "SELECT state FROM onceward_ledger") == [("pending",)]
