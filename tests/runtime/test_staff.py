"""Review and hand-off."""

import asyncio

import pytest

from agent_runtime import AgentRuntimeError
from agent_runtime.testing import call
from agenticai_core.designtime.models import Agent, App, Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from tests.support.apps import RENT, Bank, Hold, User, code, states
from tests.support.model_server import whole

HELD = [("transfer", "awaiting_review")]


@pytest.fixture
def bank():
    return Bank(review=True)


async def held(user):
    asked = await user.invoke("transfer", RENT)
    assert "Staff will then review it" in asked.message
    result = await user.confirm(asked)
    assert (result.status, states(result)) == ("completed", HELD)
    assert "waiting for a member of staff" in result.message
    return asked, asked.confirmation.id


async def test_it_runs_once_on_approval_and_the_user_is_told(start, store, bank, model):
    user = User(await start(*bank.tools))
    asked, id = await held(user)
    assert (states(again := await user.confirm(asked)), again.replayed) == (HELD, True)
    await user.cancel()
    assert (bank.received, len(await user.runtime.effects("awaiting_review"))) == ([], 1)

    other = await start(*bank.tools)
    first = await other.review(id, "r1", True)
    assert (first.state, first.reviewer_id, first.data) == ("succeeded", "r1", {"sent": 50})
    for approve in (True, False):
        late = await user.runtime.review(id, "r2", approve)
        assert (late.state, late.reviewer_id, len(bank.received)) == ("succeeded", "r1", 1)

    model.add("It went through.", "Bye.")
    assert states(await user.chat("Any news?")) == [("transfer", "succeeded")]
    assert "now recorded as succeeded" in str(model.requests[0].messages)
    assert states(await user.chat("Thanks")) == []
    assert (await user.confirm(asked)).data == {"sent": 50}


async def test_it_can_be_approved_after_the_session_has_expired(start, store, bank, clock):
    user = User(await start(*bank.tools, session={"ttl_ms": 60_000}))
    _, id = await held(user)
    clock.advance(days=1)
    await user.runtime.sweep()
    assert (await user.runtime.review(id, "r1", True)).state == "succeeded"
    assert states(await User(user.runtime, "s2").invoke("balance")) == [("transfer", "succeeded")]


async def test_a_declined_one_never_runs(start, store, bank):
    user = User(await start(*bank.tools))
    asked, id = await held(user)
    assert (await user.runtime.review(id, "r1", False)).state == "declined"
    assert (await user.runtime.review(id, "r2", True)).state == "declined"
    assert states(await user.invoke("balance")) == [("transfer", "declined")]
    assert (code(await user.confirm(asked)), bank.received) == ("CONFIRMATION_DECLINED", [])


async def test_it_blocks_its_twin_until_it_expires(start, store, bank, clock):
    user = User(await start(*bank.tools))
    _, id = await held(user)
    twin = await User(user.runtime, "s2").invoke("transfer", RENT)
    assert "an earlier one is waiting for staff" in twin.error.message
    with pytest.raises(AgentRuntimeError, match=id):
        await user.runtime.erase_user("u1")
    clock.advance(days=3)
    with pytest.raises(AgentRuntimeError, match="has expired"):
        await user.runtime.review(id, "r1", True)
    asked = await user.invoke("transfer", RENT)
    assert states(asked) == [("transfer", "expired"), ("transfer", "proposed")]
    assert (states(await user.confirm(asked)), bank.received) == (HELD, [])


async def test_what_cannot_be_reviewed(start, bank):
    user = User(await start(*bank.tools, session_store="sqlite:///state.db"))
    unconfirmed = await user.invoke("transfer", RENT)
    with pytest.raises(AgentRuntimeError, match="no effect"):
        await user.runtime.review(unconfirmed.confirmation.id, "r1", True)
    await user.confirm(unconfirmed)
    changed = await start(
        *Bank(review=True, effect="destructive").tools, session_store="sqlite:///state.db"
    )
    with pytest.raises(AgentRuntimeError, match="can only be declined"):
        await changed.review(unconfirmed.confirmation.id, "r1", True)


@pytest.mark.heavy
async def test_a_running_review_is_started_and_outlives_its_caller(start, store, bank):
    user = User(await start(*bank.tools, session={"lease_ms": 900}))
    _, id = await held(user)
    bank.then.append(hold := Hold())
    reviewing = asyncio.create_task(user.runtime.review(id, "r1", True))
    await hold.reached.wait()
    reviewing.cancel()
    await asyncio.sleep(1.2)
    assert [effect.state for effect in await user.runtime.effects()] == ["started"]
    assert states(await user.invoke("balance")) == []
    hold.released.set()
    await user.runtime.dispose()
    assert [effect.state for effect in await (await start()).effects()] == ["succeeded"]


@pytest.mark.parametrize(
    "review",
    [
        {"when": {"path": "$.amount", "above": 50}},
        lambda amount: amount > 50,
        lambda arguments: arguments["amount"] > 50,
    ],
)
async def test_a_condition_says_which_are_reviewed(start, review):
    user = User(await start(*Bank(review=review).tools))
    assert states(await user.do("transfer", RENT)) == [("transfer", "succeeded")]
    assert states(await user.do("transfer", RENT | {"amount": 50.01})) == HELD


async def test_a_predicate_that_raises_proposes_nothing(start):
    user = User(await start(*Bank(review=lambda amount: amount / 0).tools))
    assert code(await user.invoke("transfer", RENT)) == "TOOL_FAILED"
    assert await user.runtime.effects() == []


async def test_hooks_survive_saving(start):
    bank = Bank(review=lambda to: True, prepare=lambda amount: {"fee": amount / 10})
    app = App(name="T", agents=[Agent(name="A", tools=bank.tools)])
    user = User(await start(App.from_json(app.save().read_text())))
    asked = await user.invoke("transfer", RENT)
    assert (asked.confirmation.preview, states(await user.confirm(asked))) == ({"fee": 5}, HELD)


async def test_prepare_runs_again_for_a_new_proposal(start):
    fees = iter(range(9))
    user = User(await start(*Bank(prepare=lambda: {"fee": next(fees)}).tools))
    await user.confirm(await user.invoke("transfer", RENT), approve=False)
    assert (await user.invoke("transfer", RENT)).confirmation.preview == {"fee": 1}


CONFIG = """
http: {base_url: $ENV:SHOP, auth: {type: session}}
tools:
  - id: identify
    tool: {description: Identify}
    request: {method: GET, url: /me}
    binds: {customer: $.id}
    response: {private_fields: [id]}
  - id: refund
    tool: {description: Refund, input_schema: {properties: {who: {}, sum: {}}}}
    request: {method: POST, url: "/refunds/{who}"}
    bound: {who: customer}
    behavior: {effect: side-effect, review: {when: {path: $.sum, above: 500}}}
  - id: person
    tool: {description: Get a person}
    request: {method: POST, url: /tickets}
    behavior: {effect: side-effect, confirmation: {required: false}, handoff: true}
"""


async def test_a_config_has_the_same_guards(start, backend, clock):
    runtime = await start(config_yml=CONFIG, env={"SHOP": backend.url})
    user = User(runtime, auth={"token": "users-token"})
    assert code(await user.invoke("refund")) == "DEPENDENCY_UNMET"
    backend.reply(whole({"id": "c7"}))
    assert (await user.invoke("identify")).data == {}
    [effect] = (await user.do("refund", {"sum": "lots"})).effects
    clock.advance(hours=1)
    with pytest.raises(AgentRuntimeError, match="needs the user's token"):
        await runtime.review(effect.id, "r1", True)
    await runtime.review(effect.id, "r1", True, auth={"token": "staff-token"})
    assert (backend.last.path, backend.last.headers["authorization"]) == (
        "/refunds/c7",
        "Bearer staff-token",
    )
    assert (await user.invoke("person")).meta.handed_off


@pytest.mark.parametrize("has_workers", [False, True])
async def test_no_model_is_called_while_a_person_has_it(start, store, model, has_workers):
    @Tool.register(effect="read-only", handoff=True)
    def person():
        return {"ticket": RequestContext().context["sessionId"]}

    bank = Bank()
    agents = [Agent(name="A", tools=[person, *bank.tools]), *[Agent(name="B")] * has_workers]
    app, via = App(name="T", agents=agents), [call("A", task="help")] * has_workers
    user = User(await start(app))
    model.add(*via, call("transfer", **RENT), *via, [call("person"), call("balance")])
    asked = await user.chat("Pay")
    over = await user.chat("No, a person please")
    assert (over.status, over.meta.handed_off, over.data) == ("completed", True, {"ticket": "s1"})
    assert code(await user.confirm(asked)) == "CONFIRMATION_STALE"

    user, calls = User(await start(app)), len(model.requests)
    waiting = await user.chat("My parcel is lost")
    await user.runtime.post("s1", "Support", "A new one ships today.")
    assert (waiting.message, waiting.meta.handed_off, len(model.requests)) == (None, True, calls)
    last = (await user.runtime.history("s1"))[-1]
    assert (last["role"], last["author"]) == ("staff", "Support")

    await user.runtime.release("s1")
    model.add(*via, *["Today."] * (1 + has_workers))
    assert not (await user.chat("When does it ship?")).meta.handed_off
    for request in model.requests[calls:]:
        assert "My parcel is lost" in str(request.messages)
        assert "Support, a member of staff, said to the user: A new one" in str(request.messages)


async def test_staff_cannot_make_a_session(start):
    with pytest.raises(AgentRuntimeError, match="no session 'nope'"):
        await (await start()).post("nope", "Support", "Hello")
