"""Checks, which refuse an action before it is proposed and again before it is sent."""

import asyncio
from datetime import datetime, timedelta
from enum import Enum
from typing import Annotated

import pytest
from pydantic import AfterValidator

from onceward import Agent, App, Confirm, Context, Ledger, Runtime, Saga, Step, ToolError, tool
from onceward.testing import ScriptedModel, call
from tests.ledger.helpers import A7, ME, moves, refused
from tests.support.model_server import whole

Cents = Annotated[int, AfterValidator(lambda euros: euros * 100)]
Fare = Enum("Fare", {"BASIC": "basic"})
REFUSAL = "The rule not_shipped refused it: The order has shipped."


@pytest.fixture
def shipped():
    return set()


@pytest.fixture
def not_shipped(shipped):
    def not_shipped(order: str):
        if order in shipped:
            raise ToolError("The order has shipped.")

    return not_shipped


async def test_a_refusal_comes_before_the_question(open_ledger, shop, shipped, not_shipped):
    ledger = await open_ledger(shop.refund(check=not_shipped))
    shipped.add("A7")
    effect = await ledger.propose("refund", A7, key="k", **ME)
    assert (effect.state, effect.error.message, shop.refunded) == ("failed", REFUSAL, [])
    assert effect.error.details == {"rule": "not_shipped"}
    assert (await ledger.audit(effect.id))[-1].reason == REFUSAL
    assert (await ledger.run("refund", {"order": "B2"}, key="b", **ME)).state == "succeeded"


async def test_it_is_asked_again_after_the_approval(open_ledger, shop, shipped, not_shipped):
    ledger = await open_ledger(shop.refund(check=not_shipped))
    asked = await ledger.propose("refund", A7, key="k", **ME)
    shipped.add("A7")
    answers = await asyncio.gather(*(ledger.approve(asked.id, **ME) for _ in "abc"))
    assert {each.error.message for each in answers} == {REFUSAL}
    assert [each[0] for each in await moves(ledger, asked)] == ["proposed", "failed"]
    assert shop.refunded == []


async def test_it_is_asked_again_after_a_review(open_ledger, shop, shipped, not_shipped, clock):
    ledger = await open_ledger(shop.refund(check=not_shipped, review=True))
    held = await ledger.run("refund", A7, key="k", **ME)
    clock.advance(hours=20)
    shipped.add("A7")
    ended = await ledger.review(held.id, reviewer_id="rita", approve=True)
    assert (ended.state, ended.error.message, shop.refunded) == ("failed", REFUSAL, [])


async def test_it_is_asked_again_at_the_scheduled_time(open_ledger, shipped, not_shipped, clock):
    @tool(effect="side-effect", run_at="at", check=not_shipped)
    def refund(order: str, at: datetime):
        raise AssertionError

    ledger, at = await open_ledger(refund), clock() + timedelta(days=3)
    waiting = await ledger.run("refund", A7 | {"at": at.isoformat()}, key="k", **ME)
    shipped.add("A7")
    clock.time = at
    await ledger.run_due()
    assert [each[0] for each in await moves(ledger, waiting)] == ["proposed", "scheduled", "failed"]


async def test_it_is_not_asked_before_a_resend(open_ledger, shop, shipped, not_shipped):
    """The first send may have worked, so a refusal now could hide that."""
    ledger = await open_ledger(shop.refund(check=not_shipped, idempotent=True))

    async def ship_and_break_off():
        shipped.add("A7")
        raise TimeoutError

    shop.then.append(ship_and_break_off)
    effect = await ledger.run("refund", A7, key="k", **ME)
    assert (await ledger.approve(effect.id, **ME)).state == "succeeded"


def broken():
    raise KeyError("a-secret-detail")


async def slow():
    await asyncio.sleep(30)


@pytest.mark.parametrize("check", [broken, slow, lambda: False, lambda: "Too late."])
async def test_a_check_that_does_not_plainly_pass_refuses(open_ledger, shop, check):
    made = shop.refund(check=[lambda: True, check], timeout=timedelta(seconds=0.3))
    effect = await (await open_ledger(made)).run("refund", A7, key="k", **ME)
    assert (effect.state, shop.refunded) == ("failed", [])
    assert effect.error.details["rule"] == check.__name__.replace("<lambda>", "number 2")
    assert "a-secret-detail" not in effect.summary


async def test_a_check_sees_inputs_the_user_and_the_quote(open_ledger, shop):
    seen = []

    def note(ctx: Context, amount: float):
        seen.append((amount, ctx.user_id, ctx.prepared))

    made = shop.refund(check=note, confirm=Confirm(prepare=lambda: {"fee": 2}))
    ledger = await open_ledger(made)
    await ledger.approve((await ledger.propose("refund", A7, key="k", **ME)).id, **ME)
    assert seen == [(10, "u1", {"fee": 2})] * 2


async def test_a_step_that_is_refused_late_undoes_its_saga(open_ledger, shop, shipped, not_shipped):
    undone = []

    def restock(order: str):
        shipped.add(order)

    def unstock(order: str):
        undone.append(order)

    steps = [Step(restock, undo=unstock), Step(shop.refund(check=not_shipped))]
    ledger = await open_ledger(Saga("take_back", steps=steps, description="Take it back."))
    late = await ledger.run("take_back", A7, key="late", **ME)
    assert (late.state, undone, shop.refunded) == ("failed", ["A7"], [])
    assert "The order has shipped" in late.summary
    early = await ledger.run("take_back", A7, key="early", **ME)
    assert (early.error.message, undone) == (REFUSAL, ["A7"])


async def test_a_model_is_told_the_rule_and_cannot_hide_it(store, shop, shipped, not_shipped):
    app = App(name="Shop", agents=[Agent(name="Clerk", tools=[shop.refund(check=not_shipped)])])
    model = ScriptedModel(call("refund", **A7), "All done!", call("refund", order="B2"), "Done.")
    shipped.add("A7")
    async with app.open(database=store, model=model) as runtime:
        session = runtime.session("s", user_id="u1")
        early = await session.chat("Refund A7.")
        assert REFUSAL in model.requests[1].messages[-1]["content"]
        asked = await session.chat("Then B2.")
        shipped.add("B2")
        late = await session.confirm(asked.confirmation.id)
    for result in early, late:
        assert [effect.state for effect in result.effects] == ["failed"]
        assert f"amount: 10) has failed. {REFUSAL}" in result.message
    assert shop.refunded == []


CONFIG = """
http: {base_url: "URL"}
tools:
  - id: order
    tool: {description: Show an order., input_schema: &order {properties: {order: {type: string}}}}
    request: {method: GET, url: "/orders/{order}"}
  - id: refund
    tool: {description: Refund an order., input_schema: *order}
    request: {method: POST, url: "/refunds/{order}"}
    behavior:
      effect: side-effect
      require:
        - tool: order
          name: not_shipped
          schema: {properties: {status: {const: open}}}
          message: The order has shipped.
      limits: [{count: 1, per_ms: 60000}]
"""


def runtime_of(tmp_path, backend, text=CONFIG):
    (path := tmp_path / "config.yml").write_text(text.replace("URL", backend.url))
    return Runtime.create(config_path=path, session_store="sqlite://")


async def test_yaml_requires_a_read_only_tools_result_and_sets_limits(tmp_path, backend):
    async with await runtime_of(tmp_path, backend) as runtime:

        async def refund(order, answer):
            backend.otherwise = answer
            return await runtime.ledger.run("refund", {"order": order}, key=order, **ME)

        assert (await refund("A", whole({"status": "shipped"}))).error.message == REFUSAL
        assert (await refund("B", whole({}))).error.message == REFUSAL
        assert (await refund("L", whole([{"status": "open"}]))).error.message == REFUSAL
        assert "order failed" in (await refund("C", whole({"status": "open"}, 500))).summary
        assert (await refund("D", whole({"status": "open"}))).state == "succeeded"
        assert (await refund("E", whole({"status": "open"}))).error.code == "RATE_ACTION_LIMIT"
    assert [each.path for each in backend.requests if "refunds" in each.path] == ["/refunds/D"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("- tool: order", "- tool: ordr", "Did you mean 'order'"),
        ("- tool: order", "- tool: refund", "must be read-only"),
        ("{const: open}", "{type: opn}", "schema"),
        ("{const: open}", "{cosnt: open}", "Did you mean 'const'"),
        ("{properties: {status: {const: open}}}", "{status: open}", "keyword"),
        ("count: 1", "total: 1, of: amount", "amount"),
    ],
)
async def test_a_mistaken_rule_in_yaml_is_named(tmp_path, backend, old, new, words):
    await refused(runtime_of(tmp_path, backend, CONFIG.replace(old, new)), "CONFIG_INVALID", words)


async def test_a_check_must_fit_its_tool(shop):
    def needs_more(customer: str): ...

    for made, words in [
        (shop.refund(check=needs_more), "customer"),
        (shop.refund(check=broken, effect="read-only"), "Only a declared effect"),
    ]:
        await refused(Ledger.open("sqlite://", tools=[made]), "CONFIG_INVALID", words)


async def test_a_check_gets_the_values_that_the_tool_gets(open_ledger):
    seen = []

    def note(order, cents: Cents, fare):
        seen.append((order, cents, fare))

    @tool(effect="side-effect", check=[note, lambda arguments: seen.append(arguments["order"])])
    def refund(order: Annotated[str, AfterValidator(str.upper)], cents: Cents, fare: Fare):
        seen.append((order, cents, fare))

    given = {"order": "a7", "cents": 5, "fare": "basic"}
    await (await open_ledger(refund)).run("refund", given, key="k", **ME)
    assert seen == [("A7", 500, Fare.BASIC), "A7", ("A7", 500, Fare.BASIC)]


async def test_a_sagas_own_check_takes_inputs_by_name(open_ledger, shop, shipped, not_shipped):
    saga = Saga("take_back", steps=[Step(shop.refund())], description="Back.", check=not_shipped)
    shipped.add("A7")
    effect = await (await open_ledger(saga)).run("take_back", A7, key="k", **ME)
    assert effect.error.message == REFUSAL


async def test_a_run_that_expires_during_its_check_says_so(open_ledger, shop, clock):
    def slow(order: str):
        clock.advance(minutes=2)

    ledger = await open_ledger(
        shop.refund(check=slow, confirm=Confirm(expires=timedelta(minutes=1)))
    )
    await refused(ledger.run("refund", A7, key="k", **ME), "CONFIRMATION_STALE", "Nothing was sent")
    assert shop.refunded == []
