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
