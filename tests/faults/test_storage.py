"""The store fails: the error is clear, no effect starts unrecorded, and nothing is lost."""

import asyncio
from contextlib import closing
from pathlib import Path

import pytest

from agent_runtime import AgentRuntimeError
from tests.faults.trial import trial
from tests.faults.worker import Fate
from tests.support.apps import RENT, User, code, states, until
from tests.support.stores import connect, query, running_postgres

UNAVAILABLE = "SESSION_STORE_UNAVAILABLE"


@pytest.mark.heavy
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
async def test_a_disk_that_fills_at_any_step(world, runtime, backend):
    for step in range(1, 11):
        assert (await trial(world, runtime, backend, "once", [Fate("fill the disk", step)])).struck


async def test_a_full_database_starts_nothing_and_the_question_stands(start, bank, store):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    if store.startswith("sqlite"):
        fill = "CREATE TRIGGER no_room AFTER UPDATE OF sends ON onceward_ledger"
        fill, mend = f"{fill} BEGIN SELECT RAISE(ABORT, 'disk is full'); END", ""
    else:
        fill = """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RAISE disk_full USING MESSAGE = ''disk is full''; END';
            CREATE TRIGGER no_room AFTER UPDATE OF sends ON onceward_ledger
            EXECUTE FUNCTION no_room()"""
        mend = "ON onceward_ledger"
    query(store, fill)
    refused = await user.confirm(asked)
    assert (code(refused), bank.received) == (UNAVAILABLE, [])
    assert "disk is full" in refused.error.message
    query(store, f"DROP TRIGGER no_room {mend}")
    assert (await user.confirm(asked)).status == "completed"


@pytest.mark.heavy
@pytest.mark.parametrize(
    "store", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
async def test_a_locked_database(start, bank, store):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    await user.runtime.sweep()
    with closing(connect(store)) as other:
        other.execute("BEGIN IMMEDIATE" if "sqlite" in store else "BEGIN; LOCK onceward_sessions")
        refused = await user.confirm(asked)
    assert (code(refused), bank.received) == (UNAVAILABLE, [])
    assert "lock" in refused.error.message
    assert (await user.confirm(asked)).status == "completed"


@pytest.mark.parametrize("kept", [0, 4096])
async def test_a_corrupt_file_is_named_and_left_alone(start, bank, kept):
    path = Path("state.db")
    await (await start(*bank.tools, session_store="sqlite:///state.db")).dispose()
    path.write_bytes(ruined := path.read_bytes()[:kept].ljust(path.stat().st_size, b"\xff"))
    with pytest.raises(AgentRuntimeError, match=r"damaged.*state\.db"):
        await start(*bank.tools, session_store="sqlite:///state.db")
    assert path.read_bytes() == ruined


@pytest.mark.heavy
async def test_postgres_crashes_during_a_call_and_comes_back(start, bank):
    with running_postgres() as server:
        user = User(await start(*bank.tools, session_store=server.new_store()))
        asked = await user.invoke("transfer", RENT)
        bank.then.append(lambda: asyncio.to_thread(server.stop))
        cut_off, refused = await user.confirm(asked), await user.confirm(asked)
        server.start()
        assert (code(cut_off), states(cut_off)) == (UNAVAILABLE, [("transfer", "unknown")])
        assert code(refused) == UNAVAILABLE
        await until(lambda: user.runtime.effects("succeeded"))
        assert ((await user.confirm(asked)).data, len(bank.received)) == ({"sent": 50}, 1)
        await user.runtime.dispose()
