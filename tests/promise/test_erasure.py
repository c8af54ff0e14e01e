"""Erasure returns only when the data is gone, and nothing is kept for longer than it is needed."""

import asyncio
from contextlib import closing

import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import MemoryStore, Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from onceward.store import scheduler
from onceward.turn.request import Attachment
from tests.support.apps import RENT, Bank, Hold, User, states
from tests.support.stores import connect, everything_in, query

PRIVATE = {"to": "PRIVATE", "amount": 5}


def rows_in(store):
    return str(query(store, "SELECT * FROM onceward_ledger"))


@pytest.mark.heavy
async def test_erasure_says_so_while_a_backup_keeps_the_old_pages(
    start, bank, tmp_path, monkeypatch
):
    store = f"sqlite:///{tmp_path}/state.db"
    user = User(await start(*bank.tools, session_store=store))
    await user.do("transfer", PRIVATE)
    with closing(connect(store)) as backup, monkeypatch.context() as patch:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM onceward_journal").fetchall()
        patch.setattr(scheduler, "TIME_LIMIT", 1)
        with pytest.raises(AgentRuntimeError, match="Erase it again"):
            await user.runtime.erase_user("u1")
    await user.runtime.erase_user("u1")
    assert b"PRIVATE" not in everything_in(store)


async def test_a_tool_that_is_still_running_cannot_write_memory_back(start, store):
    hold = Hold()

    @Tool.register(effect="read-only")
    async def look_up():
        await hold()
        await RequestContext().get_memory().set_content("notes", {"address": "PRIVATE"})

    notes = {"scope": "USER_SPECIFIC", "retention_policy": "DAY", "schema_definition": {}}
    stores = [MemoryStore(name="Notes", technical_name="notes", **notes)]
    user = User(await start(look_up, memory_stores=stores))
    turn = asyncio.create_task(user.invoke("look_up"))
    await hold.reached.wait()
    await user.runtime.erase_user("u1")
    hold.released.set()
    assert (await turn).status == "error"
    assert b"PRIVATE" not in everything_in(store)


@pytest.mark.parametrize("has_expired", [False, True])
async def test_a_session_with_no_user_can_be_erased(start, bank, store, clock, has_expired):
    runtime = await start(*bank.tools)
    visitor = User(runtime, "visit", None)
    await User(runtime, "other", None).do("transfer", RENT)
    await runtime.upload(session_id="visit", attachments=[Attachment("a.txt", b"PRIVATE")])
    bank.then.append(OSError())
    [effect] = (await visitor.do("transfer", PRIVATE)).effects
    if has_expired:
        clock.advance(days=31)
        await runtime.sweep()
    with pytest.raises(AgentRuntimeError, match=effect.id):
        await runtime.erase_session("visit")
    await runtime.resolve(effect.id, "succeeded")
    await runtime.erase_session("visit")
    assert b"PRIVATE" not in everything_in(store)
    assert [each.arguments for each in await runtime.effects()] == [None, RENT]


async def test_a_users_session_is_not_erased_alone(start, bank):
    user = User(await start(*bank.tools))
    await user.do("transfer", RENT)
    with pytest.raises(AgentRuntimeError, match="Erase that user instead"):
        await user.runtime.erase_session("s1")


@pytest.mark.parametrize("ending", ["succeeded", "declined", "expired", "resolved"])
async def test_an_effect_drops_its_context_once_it_is_settled(start, bank, store, clock, ending):
    user = User(await start(*bank.tools), context={"address": "PRIVATE"})
    bank.then += [OSError()] * (ending == "resolved")
    asked = await user.invoke("transfer", RENT)
    assert "PRIVATE" in rows_in(store)
    if ending == "expired":
        clock.advance(minutes=6)
        await user.runtime.sweep()
    else:
        await user.confirm(asked, approve=ending != "declined")
    if ending == "resolved":
        await user.runtime.resolve(asked.confirmation.id, "succeeded")
    assert "PRIVATE" not in rows_in(store)


@pytest.mark.parametrize("user_id", ["u1", None])
async def test_a_call_with_no_declared_effect_goes_with_its_session(start, store, clock, user_id):
    runtime = await start(Tool.register("note")(lambda text: text))
    for session in ("cleared", "expired"):
        await User(runtime, session, user_id).invoke("note", {"text": session})
    await runtime.clear_session("cleared")
    assert [effect.data for effect in await runtime.effects()] == ["expired"]
    clock.advance(days=31)
    await runtime.sweep()
    assert await runtime.effects() == []


async def test_a_settled_effect_becomes_a_tombstone_that_still_answers_a_retry(start, store, clock):
    bank = Bank(confirm=False)
    runtime = await start(*bank.tools, effects={"retention_days": 90})
    user = User(runtime, request_id="1")
    await user.invoke("transfer", PRIVATE)
    bank.then.append(OSError())
    await User(runtime, "s2", "u2").invoke("transfer", RENT)
    for days, is_kept in ((89, True), (2, False)):
        clock.advance(days=days)
        await runtime.sweep()
        assert ("PRIVATE" in rows_in(store)) == is_kept
    assert [(e.state, e.arguments) for e in await runtime.effects()] == [
        ("succeeded", None),
        ("unknown", RENT),
    ]
    assert states(await user.invoke("transfer", PRIVATE)) == [("", "succeeded")]
    assert len(bank.received) == 2


async def test_retention_waits_for_an_outcome_to_be_told(start, store, clock):
    user = User(await start(*Bank(review=True).tools, effects={"retention_days": 7}))
    [held] = (await user.do("transfer", RENT)).effects
    await user.runtime.review(held.id, "staff", True)
    clock.advance(days=8)
    await user.runtime.sweep()
    assert "transfer (to: Landlord, amount: 50), has succeeded" in (await user.cancel()).message
