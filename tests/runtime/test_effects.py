"""The rules of docs/guarantees.md, within one process. `tests/faults` kills real ones."""

import asyncio
import threading

import pytest

from agent_core import ProviderError
from agent_runtime import AgentRuntimeError, ToolError
from agent_runtime.testing import call
from agenticai_core.designtime.models import Agent, App, Prompt, Tool
from tests.support.apps import RENT, Bank, Hold, User, code, states, until
from tests.support.stores import everything_in, query

pytestmark = pytest.mark.usefixtures("store")

UNCERTAIN = "TOOL_EXECUTION_UNCERTAIN"


async def stored(runtime):
    return sorted(effect.state for effect in await runtime.effects())


async def has(runtime, state):
    return bool(await runtime.effects(state))


async def test_fault_16_what_was_approved_is_what_runs(start, model, bank):
    model.add(["I will send 5.", call("transfer", **RENT)], call("transfer", to="X", amount=500))
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay the rent")
    assert (asked.confirmation.preview, bank.received) == (RENT, [])
    asked.confirmation.preview["amount"] = 5000
    after = await user.confirm(asked)
    assert bank.received == [("Landlord", 50)]
    assert after.confirmation.preview["amount"] == 500
    assert states(after) == [("transfer", "succeeded"), ("transfer", "proposed")]


async def test_a_model_that_repeats_itself_cannot_pass_for_a_retry(start, model, bank):
    model.add(call("transfer", **RENT), call("transfer", **RENT))
    user = User(await start(*bank.tools))
    again = await user.confirm(await user.chat("Pay"))
    assert again.message == "That has succeeded. Do you approve transfer a second time?"


async def test_a_typed_yes_never_confirms(start, model, bank):
    model.add(call("transfer", **RENT), call("transfer", **RENT))
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay")
    assert (await user.chat("yes")).confirmation == asked.confirmation
    assert bank.received == []


async def test_declining_lets_the_agent_go_on(start, model, bank):
    model.add([call("transfer", **RENT), call("transfer", to="Gym", amount=9)], "Paid the gym.")
    user = User(await start(*bank.tools))
    first = await user.chat("Pay both")
    second = await user.confirm(first, approve=False)
    assert states(second) == [("transfer", "declined"), ("transfer", "proposed")]
    assert (await user.confirm(second)).message == "Paid the gym."
    assert code(await user.confirm(first)) == "CONFIRMATION_STALE"
    assert bank.received == [("Gym", 9)]


async def test_an_expired_confirmation_is_stale(start, bank, clock):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    clock.advance(minutes=5)
    assert (await stored(user.runtime), await user.runtime.pending("s1")) == (["expired"], None)
    assert code(await user.confirm(asked)) == "CONFIRMATION_STALE"
    assert bank.received == []


async def test_a_confirmation_is_bound_to_its_session_user_and_context(start, bank):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT, context={"tenant": 1})
    assert code(await user.confirm(asked, session_id="s2")) == "CONFIRMATION_STALE"
    assert code(await user.confirm(asked, session_id="s3", user_id="u2")) == "CONFIRMATION_STALE"
    assert code(await user.confirm(asked, context={"tenant": 2})) == "CONFIRMATION_STALE"
    assert bank.received == []
    assert (await user.confirm(asked)).data == {"sent": 50}


async def test_a_confirmation_is_bound_to_its_own_tool_alone(start, bank):
    asked = await User(await start(*bank.tools)).invoke("transfer", RENT)
    changed = await start(Tool(name="transfer", version=2))
    assert "definition" in (await User(changed).confirm(asked)).error.message
    assert code(await User(await start("balance")).confirm(asked)) == "CONFIRMATION_STALE"
    agent = Agent(name="Other", prompt=Prompt(system="New"), tools=["transfer"])
    assert (await User(await start(App(name="Test", agents=[agent]))).confirm(asked)).data


@pytest.mark.parametrize("ending", ["cancel", "replace", "clear"])
async def test_whatever_ends_a_proposal_closes_its_row(start, bank, store, ending):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    if ending == "replace":
        await user.invoke("transfer", RENT | {"amount": 60})
    else:
        await (user.cancel() if ending == "cancel" else user.runtime.clear_session("s1"))
    row = f"SELECT state FROM onceward_ledger WHERE id = '{asked.confirmation.id}'"
    assert query(store, row) == [("declined",)]
    assert code(await user.confirm(asked)) == "CONFIRMATION_STALE"
    assert bank.received == []


async def test_fault_15_confirming_again_replays(start, model, bank, clock):
    model.add(call("transfer", **RENT), "Sent.")
    users = [User(await start(*bank.tools)) for _ in range(3)]
    asked = await users[0].chat("Pay")
    results = await asyncio.gather(*(user.confirm(asked) for user in users * 4))
    assert sorted(result.replayed for result in results) == [False] + [True] * 11
    clock.advance(days=3)
    await users[1].cancel()
    results += [await users[2].confirm(asked), await users[2].confirm(asked, approve=False)]
    assert {(r.status, r.message, r.data["sent"]) for r in results} == {("completed", "Sent.", 50)}
    assert bank.received == [("Landlord", 50)]


async def test_started_is_committed_before_the_call_with_what_led_to_it(start, model, store):
    bank, seen = Bank(confirm=False), []

    async def look():
        seen.extend(query(store, "SELECT state FROM onceward_ledger WHERE request_key <> ''"))
        seen.extend(query(store, "SELECT kind FROM onceward_journal ORDER BY seq")[-4:])

    bank.then.append(look)
    model.add(call("transfer", **RENT), "Sent.")
    await User(await start(*bank.tools)).chat("Pay", request_id="r1")
    assert seen == [
        (each,) for each in ("started", "UserSaid", "PromptFilled", "ModelReplied", "CallStarted")
    ]


async def test_a_repeated_request_id_gives_the_first_result(start, model):
    bank = Bank(confirm=False)
    model.add(call("transfer", **RENT), "Sent.", "Hello")
    user = User(await start(*bank.tools))
    first, again = [await user.chat("Pay", request_id="r1") for _ in range(2)]
    assert (again.replayed, again.message, again.effects) == (True, "Sent.", first.effects)
    assert code(await user.chat("Pay more", request_id="r1")) == "INPUT_INVALID"
    assert not (await user.chat("Hi", request_id="r1", session_id="s2")).replayed
    await user.runtime.clear_session("s1")
    assert (await user.chat("Pay", request_id="r1")).effects == first.effects
    assert len(bank.received) == 1


async def test_a_request_that_failed_with_no_effect_can_be_repeated(start, model):
    model.add(ProviderError("down", status=503), "Hello")
    user = User(await start())
    assert code(await user.chat("Hi", request_id="r1")) == "MODEL_UNAVAILABLE"
    assert (await user.chat("Hi", request_id="r1")).message == "Hello"


@pytest.mark.parametrize(
    ("effect", "error", "state"),
    [
        ("side-effect", ToolError("No funds."), "failed"),
        ("side-effect", OSError("reset"), "unknown"),
        ("destructive", SystemExit(1), "unknown"),
        (None, OSError("reset"), "failed"),
    ],
)
async def test_what_an_exception_means(start, effect, error, state):
    bank = Bank(effect=effect)
    bank.then.append(error)
    user = User(await start(*bank.tools))
    result = await (user.do if effect else user.invoke)("transfer", RENT)
    assert states(result) == [("transfer", state)]
    assert code(result) == (UNCERTAIN if state == "unknown" else "TOOL_FAILED")


async def test_an_undeclared_tool_that_times_out_is_unknown_but_not_blocked(start):
    bank = Bank(effect=None, timeout=0.05)
    bank.then.append(Hold())
    user = User(await start(*bank.tools))
    assert code(await user.invoke("transfer", RENT)) == UNCERTAIN
    assert (await user.invoke("transfer", RENT)).status == "completed"


async def test_an_open_effect_blocks_the_same_action_in_every_session(start, bank):
    bank.then.append(OSError())
    runtime = await start(*bank.tools)
    early, user = User(runtime, "s2"), User(runtime)
    asked_early = await early.invoke("transfer", {"amount": 50.0, "to": "Landlord"})
    [unknown] = (await user.do("transfer", RENT)).effects
    for blocked in (await early.confirm(asked_early), await user.invoke("transfer", RENT)):
        assert (code(blocked), blocked.error.details) == (UNCERTAIN, {"effects": [unknown.id]})
    assert len(bank.received) == 1
    assert unknown.id in (await user.invoke("transfer", RENT | {"amount": 51})).message
    assert (await User(runtime, "s3", "u2").do("transfer", RENT)).status == "completed"
    await runtime.resolve(unknown.id, "succeeded")
    assert (await user.do("transfer", RENT)).status == "completed"


async def test_two_sessions_cannot_start_the_same_action_at_once(start, bank):
    bank.then.append(hold := Hold())
    users = [User(await start(*bank.tools), f"s{n}") for n in range(4)]
    asked = [await user.invoke("transfer", RENT) for user in users]
    racing = [asyncio.create_task(u.confirm(a)) for u, a in zip(users, asked, strict=True)]
    await until(lambda: sum(task.done() for task in racing) == 3)
    hold.released.set()
    assert sorted(str(code(r)) for r in await asyncio.gather(*racing)) == ["None", *[UNCERTAIN] * 3]
    assert len(bank.received) == 1


async def test_without_confirmation_an_open_effect_blocks_the_whole_tool(start):
    bank = Bank(confirm=False)
    bank.then.append(OSError())
    user = User(await start(*bank.tools))
    await user.invoke("transfer", RENT)
    assert code(await user.invoke("transfer", RENT | {"amount": 49})) == UNCERTAIN
    assert len(bank.received) == 1


async def test_an_unknown_effect_stays_uncertain_and_the_conversation_goes_on(start, model, bank):
    bank.then.append(OSError())
    model.add(call("transfer", **RENT), "Hello")
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay")
    assert [code(await user.confirm(asked)) for _ in range(2)] == [UNCERTAIN] * 2
    assert (await user.chat("Hi")).message == "Hello"
    assert "not known whether" in str(model.requests[-1].messages)
    assert len(bank.received) == 1


async def test_a_resend_keeps_its_key_and_stops_at_three(start):
    bank = Bank(idempotent=True)
    bank.then += [OSError()] * 9
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    assert {code(await user.confirm(asked)) for _ in range(5)} == {UNCERTAIN}
    assert bank.keys == [bank.keys[0]] * 3


async def test_a_resend_settles_an_idempotent_effect(start):
    bank = Bank(idempotent=True)
    bank.then.append(OSError())
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    await user.confirm(asked)
    assert (await user.confirm(asked)).data == {"sent": 50}
    assert bank.keys == [bank.keys[0]] * 2


async def test_nothing_is_resent_during_cancel_or_after_the_window(start, clock):
    bank = Bank(idempotent=True)
    bank.then.append(OSError())
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    await user.confirm(asked)
    await user.cancel()
    clock.advance(minutes=10)
    assert code(await user.confirm(asked)) == UNCERTAIN
    assert len(bank.received) == 1


async def test_a_refused_resend_is_not_a_failure(start):
    bank = Bank(idempotent=True)
    bank.then += [OSError(), ToolError("Duplicate.")]
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    await user.confirm(asked)
    assert states(await user.confirm(asked)) == [("transfer", "unknown")]
    assert len(bank.received) == 2


async def test_unusable_output_is_still_a_success(start):
    tool = Tool.register("book", effect="side-effect")(lambda: object())
    result = await User(await start(tool)).do("book")
    assert (result.status, states(result)) == ("completed", [("book", "succeeded")])
    assert "cannot be used" in result.message


@pytest.fixture
def slow():
    """A blocking tool that outlasts its timeout, until its event is set."""
    release, runs = threading.Event(), []

    @Tool.register(effect="side-effect", idempotent=True, timeout=0.05)
    def wire():
        runs.append(1)
        release.wait(30)
        return "receipt"

    yield release, runs
    release.set()


async def test_a_thread_past_its_timeout_frees_the_session_and_reports_late(start, model, slow):
    release, runs = slow
    user, other = User(await start("wire")), User(await start("wire"))
    asked = await user.invoke("wire")
    assert code(await user.confirm(asked)) == UNCERTAIN
    assert code(await other.confirm(asked)) == UNCERTAIN
    release.set()
    await until(lambda: has(user.runtime, "succeeded"))
    model.add("It went through.", "Bye")
    assert states(await other.chat("Any news?")) == [("wire", "succeeded")]
    assert "now recorded as succeeded: receipt" in str(model.requests[0].messages)
    assert states(await other.chat("Thanks")) == []
    assert runs == [1]


async def test_a_late_success_overrides_a_resolved_failure(start, clock, slow):
    user = User(await start("wire"))
    [effect] = (await user.do("wire")).effects
    clock.advance(minutes=2)
    with pytest.raises(AgentRuntimeError, match="once its call has ended"):
        await user.runtime.resolve(effect.id, "failed")
    end_lease = "UPDATE onceward_ledger SET lease_until = 0"  # as if its process were frozen
    await user.runtime.ledger.internal.resources.database.write(lambda sql: sql.change(end_lease))
    await user.runtime.resolve(effect.id, "failed")
    slow[0].set()
    await until(lambda: has(user.runtime, "succeeded"))
    [record] = await user.runtime.effects()
    assert (record.conflict, record.data) == (True, "receipt")


async def test_resolving(start, bank, clock):
    bank.then.append(OSError())
    user = User(await start(*bank.tools))
    asked, runtime = await user.invoke("transfer", RENT), user.runtime
    with pytest.raises(AgentRuntimeError, match="is proposed, not unknown"):
        await runtime.resolve(asked.confirmation.id, "succeeded")
    await user.confirm(asked)
    [open_] = await runtime.effects("unknown")
    assert (open_.user_id, open_.arguments, open_.idempotency_key) == ("u1", RENT, bank.keys[0])
    clock.advance(seconds=89)  # the timeout is 30 s
    with pytest.raises(AgentRuntimeError, match="may still take effect"):
        await runtime.resolve(open_.id, "failed")
    clock.advance(seconds=4)
    both = [runtime.resolve(open_.id, "failed"), runtime.resolve(open_.id, "failed")]
    outcomes = await asyncio.gather(*both, return_exceptions=True)
    assert sum(isinstance(each, AgentRuntimeError) for each in outcomes) == 1
    elsewhere = await User(runtime, "s2").invoke("balance")
    assert states(elsewhere) == [("transfer", "failed")]
    assert code(await user.confirm(asked)) == "TOOL_FAILED"
    assert len(bank.received) == 1


@pytest.mark.parametrize("is_by_another_task", [False, True])
async def test_a_worker_held_up_past_its_deadline_does_not_send(
    start, bank, clock, is_by_another_task
):
    def stall(event):
        if event.type == "tool_started" and is_by_another_task:
            asyncio.get_running_loop().call_soon(lambda: clock.advance(minutes=2))
        elif event.type == "tool_started":
            clock.advance(minutes=2)

    result = await User(await start(*bank.tools, on_event=stall)).do("transfer", RENT)
    assert (states(result), bank.received) == ([("transfer", "failed")], [])


async def test_an_outcome_is_shown_only_after_its_commit(start, bank, store):
    seen = {}

    def look(event):
        seen[event.type] = query(store, "SELECT state FROM onceward_ledger")
        seen[event.type] += query(store, "SELECT kind FROM onceward_journal ORDER BY seq")[-1:]

    await User(await start(*bank.tools, on_event=look)).do("transfer", RENT)
    assert seen["tool_finished"][0] == ("succeeded",)
    assert seen["result"] == [("succeeded",), ("TurnEnded",)]


@pytest.mark.parametrize("leaving", ["cancel", "timeout", "close the stream"])
async def test_an_effect_outlives_its_caller_and_is_reported_next(start, model, bank, leaving):
    bank.then.append(hold := Hold())
    model.add([call("transfer", **RENT), call("balance")], "Hello")
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay")
    if leaving == "cancel":
        task = asyncio.create_task(user.confirm(asked))
        await hold.reached.wait()
        task.cancel()
    elif leaving == "timeout":
        assert code(await user.confirm(asked, timeout=1)) == "SESSION_TURN_TIMEOUT"
    else:
        events = user.runtime.stream.confirm(confirmation_id=asked.confirmation.id, **user.options)
        await anext(events)
        await events.aclose()
    await asyncio.sleep(0)
    hold.released.set()
    result = await user.chat("Hi")
    news = "An earlier action, transfer (to: Landlord, amount: 50), has succeeded."
    assert states(result) == [("transfer", "succeeded")]
    assert result.message == f"Hello\n\n{news} Reference: {result.effects[0].id}."


async def test_a_cancelled_model_call_leaves_a_valid_session(start, model, bank):
    model.add(call("balance"), hold := Hold("Never"), "Hello")
    user = User(await start(*bank.tools))
    task = asyncio.create_task(user.chat("Balance?"))
    await hold.reached.wait()
    task.cancel()
    assert (await user.chat("Hi")).message == "Hello"


async def test_a_model_outage_after_an_effect_does_not_hide_it(start, model, bank):
    model.add(call("transfer", **RENT), ProviderError("down"), ProviderError("down"))
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay")
    assert code(await user.chat("Hello?")) == "MODEL_UNAVAILABLE"
    result = await user.confirm(asked)
    assert (result.data, states(result)) == ({"sent": 50}, [("transfer", "succeeded")])


async def test_erasing_a_user_waits_for_open_effects_and_leaves_tombstones(
    start, model, bank, store
):
    bank.then.append(OSError())
    model.add(call("transfer", to="Secret payee", amount=5), "Hello")
    user = User(await start(*bank.tools), user_id="secret-user")
    [effect] = (await user.confirm(await user.chat("Secret words"))).effects
    await User(user.runtime, "s2", "u2").chat("Other words")
    with pytest.raises(AgentRuntimeError, match=effect.id):
        await user.runtime.erase_user("secret-user")
    assert await user.runtime.history("s1")
    await user.runtime.resolve(effect.id, "succeeded", {"note": "Secret receipt"})
    await user.runtime.erase_user("secret-user")
    assert b"secret" not in everything_in(store).lower()
    assert b"Other words" in everything_in(store)
    [tombstone] = await user.runtime.effects()
    assert (tombstone.id, tombstone.state, tombstone.user_id) == (effect.id, "succeeded", None)
