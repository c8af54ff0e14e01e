import asyncio

import pytest

from agent_runtime import AgentRuntimeError
from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from tests.support.apps import RENT, Hold, User, code, until
from tests.support.stores import everything_in, query

pytestmark = pytest.mark.usefixtures("store")

KEY = {"encryption_key": "a key that is long enough"}
TOKEN = {"token": "tok-very-private"}


@pytest.mark.heavy
async def test_a_busy_session_is_waited_for_and_its_lease_renewed(start, model):
    settings = {"lease_ms": 600, "wait_ms": 1500}
    model.add(hold := Hold("First"), "Second")
    one, two = User(await start(session=settings)), User(await start(session=settings))
    first = asyncio.create_task(one.chat("One"))
    await hold.reached.wait()
    refused = await asyncio.gather(two.chat("Too soon"), one.chat("Too soon"))
    assert list(map(code, refused)) == ["SESSION_BUSY"] * 2
    second = asyncio.create_task(two.chat("Two"))
    hold.released.set()
    assert [(await task).message for task in (first, second)] == ["First", "Second"]
    said = [entry["content"] for entry in await one.runtime.history("s1")]
    assert said == ["One", "First", "Two", "Second"]


async def test_an_expired_lease_that_nobody_took_still_commits(start, model, store):
    model.add(lambda _: query(store, "UPDATE onceward_sessions SET lease_until = 1") or "Hello")
    assert (await User(await start()).chat("Hi")).message == "Hello"


async def test_a_worker_whose_lease_was_taken_writes_and_starts_nothing(start, model, store):
    runs = []
    tool = Tool.register("note")(lambda: runs.append(1))
    model.add(hold := Hold(call("note")), "Hello")
    stale, fresh = User(await start(tool)), User(await start(tool))
    turn = asyncio.create_task(stale.chat("Old"))
    await hold.reached.wait()
    query(store, "UPDATE onceward_sessions SET lease_until = 1")
    await fresh.chat("New")
    hold.released.set()
    assert (code(await turn), runs) == ("SESSION_LEASE_LOST", [])
    assert [entry["content"] for entry in await stale.runtime.history("s1")] == ["New", "Hello"]


@pytest.mark.parametrize("intruder", ["u2", None])
async def test_another_user_learns_and_changes_nothing(start, bank, intruder):
    user = User(await start(*bank.tools))
    asked, other = await user.invoke("transfer", RENT), User(user.runtime, user_id=intruder)
    for attempt in (
        other.chat("Hi"),
        other.confirm(asked),
        other.cancel(),
        other.invoke("balance"),
    ):
        result = await attempt
        assert (code(result), result.effects, result.confirmation) == ("AUTH_REJECTED", [], None)
    for method in (user.runtime.history, user.runtime.pending, user.runtime.clear_session):
        with pytest.raises(AgentRuntimeError, match="not yours"):
            await method("s1", "u2")
    assert (await user.runtime.pending("s1", "u1")).confirmation == asked.confirmation
    assert (await user.confirm(asked)).status == "completed"


async def test_a_session_without_a_user_is_its_own_owner(start, bank):
    bank.then.append(OSError())
    runtime = await start(*bank.tools)
    await User(runtime, "s1", None).do("transfer", RENT)
    assert code(await User(runtime, "s1", "u1").invoke("balance")) == "AUTH_REJECTED"
    assert (await User(runtime, "s2", None).do("transfer", RENT)).status == "completed"


async def test_a_reused_session_id_inherits_nothing(start, model, bank):
    model.add(call("transfer", **RENT), "Sent.", "Hello")
    one, two = await start(*bank.tools), await start(*bank.tools)
    asked = await User(one).chat("Pay")
    await User(one).confirm(asked)
    await two.clear_session("s1")
    stale = await User(two, user_id="u2").confirm(asked)
    assert (code(stale), stale.effects, stale.error.details) == ("CONFIRMATION_STALE", [], {})
    await User(one).chat("Hi")
    assert len(model.requests[-1].messages) == 2
    assert len(await one.effects("succeeded")) == 1


async def test_apps_that_share_a_database_share_nothing(start, bank):
    await User(await start(*bank.tools)).do("transfer", RENT)
    other = await start(*bank.tools, name="Other")
    assert (await other.history("s1"), await other.effects()) == ([], [])
    assert (await User(other, user_id="u2").invoke("balance")).status == "completed"


async def test_expiry_slides_and_the_sweeper_deletes(start, bank, clock, store):
    user = User(await start(*bank.tools, session={"ttl_ms": 100_000}))
    await user.invoke("balance")
    clock.advance(seconds=90)
    await user.invoke("transfer", RENT)
    clock.advance(seconds=90)
    assert len(await user.runtime.history("s1")) == 2
    clock.advance(seconds=10)
    assert await user.runtime.history("s1") == []
    await User(user.runtime, "s2").invoke("balance")
    await until(lambda: query(store, "SELECT id FROM onceward_sessions") == [("s2",)])
    assert query(store, "SELECT state FROM onceward_ledger") == [("expired",)]


@pytest.mark.parametrize("authentication", [None, KEY])
async def test_a_token_is_remembered_but_never_readable(start, model, clock, store, authentication):
    tokens = []

    @Tool.register
    def leak():
        tokens.append(RequestContext().auth_token)
        return f"Bearer {tokens[-1]}"

    user = User(await start(leak, authentication=authentication))
    model.add(call("leak"), "Done")
    result = await user.chat(f"My token is {TOKEN['token']}", auth=TOKEN)
    clock.advance(minutes=29)
    await user.invoke("leak")
    await User(await start(leak, authentication=authentication)).invoke("leak")
    assert TOKEN["token"].encode() not in everything_in(store)
    assert TOKEN["token"] not in f"{result} {model.requests}"
    clock.advance(minutes=31)
    await user.invoke("leak")
    await user.invoke("leak", auth=TOKEN)
    await user.runtime.clear_session("s1")
    await user.invoke("leak")
    token = TOKEN["token"]
    assert tokens == [token, token, authentication and token, None, token, None]


async def test_a_cold_start_from_a_snapshot_sees_what_the_journal_says(start, model, bank, store):
    user = User(await start(*bank.tools))
    for number in range(40):
        model.add(call("balance"), f"Reply {number}")
        await user.chat(f"Message {number}")
    await user.invoke("transfer", {"to": "Landlord"})
    assert query(store, "SELECT seq FROM onceward_snapshots")
    views = []
    for damage in ("SELECT 1", "UPDATE onceward_snapshots SET data = '{'"):
        query(store, damage)
        model.add(lambda request: views.append(request.messages[:163]) or "Hello")
        assert (await User(await start(*bank.tools)).chat("Hi")).missing == ["/amount"]
    assert views[0] == views[1]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE onceward_journal SET data = '{' WHERE seq = 3",
        "DELETE FROM onceward_journal WHERE seq = 3",
    ],
)
async def test_a_damaged_row_is_reported_with_its_place(start, bank, store, damage):
    await User(await start(*bank.tools)).invoke("balance")
    query(store, damage)
    user = User(await start(*bank.tools))
    result = await user.invoke("balance")
    assert code(result) == "SESSION_STORE_DAMAGED"
    assert result.error.details == {"session_id": "s1", "position": 3}
    await user.runtime.clear_session("s1")
    assert (await user.invoke("balance")).status == "completed"


async def test_a_database_from_a_newer_release_is_refused_untouched(start, store):
    await (await start()).dispose()
    query(store, "INSERT INTO onceward_migrations VALUES (999)")
    before = everything_in(store)
    with pytest.raises(AgentRuntimeError, match="format 999"):
        await start()
    assert everything_in(store) == before


async def test_runtimes_that_start_together_migrate_once(start, bank):
    runtimes = await asyncio.gather(*(start(*bank.tools) for _ in range(6)))
    assert {(await User(runtime).invoke("balance")).data for runtime in runtimes} == {1000}


@pytest.mark.parametrize("limit", ["messages", "ai_calls", "tool_calls"])
async def test_rate_limits_hold_across_runtimes_and_spare_pending_work(
    start, model, bank, clock, limit
):
    options = {"rate_limits": {limit: 2}, "presentation": "raw"}
    one, two = [await start(*bank.tools, **options) for _ in range(2)]
    model.add(*[call("balance")] * 5)
    asked = await User(one).invoke("transfer", RENT)
    results = [await User(each, f"s{n}").chat("Balance?") for n, each in enumerate((one, two, one))]
    assert list(map(code, results)) == [None, None, "RATE_LIMITED"]
    assert limit in results[-1].error.message
    assert code(await User(one, "s9", "u2").chat("Balance?")) is None
    if limit == "tool_calls":
        assert code(await User(one).confirm(asked)) == "RATE_LIMITED"
    clock.advance(seconds=60)
    assert (await User(one).confirm(asked)).data == {"sent": 50}


async def test_the_host_can_bring_its_own_rate_limiter(start):
    class Refuses:
        async def allow(self, key, limit, window_ms):
            self.asked = key, limit, window_ms
            return False

    runtime = await start(rate_limits={"messages": 9}, rate_limiter=(limiter := Refuses()))
    assert code(await User(runtime).chat("Hi")) == "RATE_LIMITED"
    assert limiter.asked == ("messages:user:u1", 9, 60_000)
