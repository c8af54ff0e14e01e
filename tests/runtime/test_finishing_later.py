"""Actions that outlast their turn, as the user and the model of a conversation meet them."""

import asyncio
from datetime import timedelta

import pytest

from onceward import Agent, App, OncewardError, Pending, Saga, Step, tool
from onceward.testing import call
from tests.support import later_app
from tests.support.apps import User, code, labels, states
from tests.support.model_server import DROP, Raw, whole
from tests.support.stores import query


@pytest.fixture
async def user(start, store):
    return User(await start(later_app.app, worker=False))


def told(model):
    return "\n".join(message["content"] for message in model.requests[-1].messages)


async def test_a_pending_action_is_never_passed_off_as_done(user, model):
    model.add(call("payout", to="Gym"), "All done!", "You are welcome.", "Bye.")
    asked = await user.chat("Pay the gym")
    result = await user.confirm(asked)
    assert states(result) == [("payout", "pending")]
    assert "payout (to: Gym) is under way, and has not finished yet." in result.message
    assert "Do not say that it is done" in told(model)
    assert "is under way" in (await user.confirm(asked)).message

    await user.runtime.ledger.complete("payout", "po_Gym", "failed", reason="Account closed.")
    assert "has failed. Account closed." in (await user.chat("Thanks")).message
    assert "Account closed." in told(model)
    assert (await user.chat("Bye")).message == "Bye."


async def test_the_user_hears_when_a_pending_action_is_overdue(user, model, clock):
    await user.do("take_back", {"order": "A7"})
    clock.advance(days=1)
    model.add("Hello.")
    result = await User(user.runtime, "s2").chat("Hi")
    assert states(result) == [("take_back", "unknown")]
    assert "refund may or may not have taken effect; restock was not run" in result.message


async def test_a_partial_saga_is_reported_in_our_words(user, model):
    await user.runtime.ledger.complete("refund", "re_stuck", "succeeded")
    model.add(call("take_back", order="stuck"), "It all worked.")
    result = await user.confirm(await user.chat("Take it back"))
    assert (code(result), states(result)) == ("TOOL_EXECUTION_PARTIAL", [("take_back", "partial")])
    assert "refund was done; restock failed (The shelf is full)" in result.error.message
    assert code(await user.invoke("take_back", {"order": "stuck"})) == "TOOL_EXECUTION_UNCERTAIN"


async def test_a_saga_goes_on_after_its_session_has_gone(user, model):
    await user.do("take_back", {"order": "A7"})
    await user.runtime.clear_session("s1")
    await user.runtime.ledger.complete("refund", "re_A7", "succeeded")
    await user.runtime.ledger.run_due()
    model.add("Hello.")
    assert states(await user.chat("Hi")) == [("take_back", "succeeded")]


@pytest.mark.parametrize("is_swept", [False, True])
async def test_the_user_hears_once_that_a_worker_was_lost_in_a_step(start, store, model, is_swept):
    has_begun, may_end = asyncio.Event(), asyncio.Event()

    async def restock():
        has_begun.set()
        await may_end.wait()

    steps = [Step(tool(lambda: Pending("re_1"), name="refund")), Step(tool(restock))]
    runtime = await start(Saga("take_back", steps=steps, description="Do it."), worker=False)
    user = User(runtime)
    await user.do("take_back")
    await runtime.ledger.complete("refund", "re_1", "succeeded")
    working = asyncio.create_task(runtime.ledger.run_due())
    await has_begun.wait()
    query(store, "UPDATE onceward_ledger SET lease_until = 0")
    model.add("Hello.", "Bye.")
    try:
        if is_swept:
            await runtime.sweep()
        assert "restock may or may not have taken effect" in (await user.chat("Hi")).message
        await runtime.sweep()
        assert (await user.chat("Bye")).message == "Bye."
    finally:
        may_end.set()
        await working


@pytest.mark.parametrize("noticed_by", ["worker", "sweep", "turn"])
async def test_the_user_hears_when_an_optional_step_is_overdue(
    start, store, model, clock, noticed_by
):
    email = tool(lambda: Pending("m1"), name="email")
    steps = [Step(tool(lambda: "ok", name="refund")), Step(email, optional=True)]
    user = User(await start(Saga("take_back", steps=steps, description="Do it."), worker=False))
    assert "email is under way" in (await user.do("take_back")).message
    clock.advance(days=1)
    if noticed_by != "turn":
        await (user.runtime.sweep() if noticed_by == "sweep" else user.runtime.ledger.run_due())
    model.add("Hello.", "Bye.")
    assert "email may or may not have taken effect" in (await user.chat("Hi")).message
    clock.advance(days=1)
    await user.runtime.ledger.run_due()
    assert (await user.chat("Bye")).message == "Bye."


async def test_confirming_again_while_staff_send_it_says_that_it_is_running(start, store, model):
    has_begun, may_end = asyncio.Event(), asyncio.Event()

    async def pay():
        has_begun.set()
        await may_end.wait()

    user = User(await start(tool(pay, effect="side-effect", review=True), worker=False))
    await user.confirm(asked := await user.invoke("pay"))
    sending = asyncio.create_task(user.runtime.ledger.review(asked.confirmation.id, "rita", True))
    await has_begun.wait()
    try:
        again = await user.confirm(asked)
    finally:
        may_end.set()
        await sending
    assert (code(again), states(again)) == (None, [("pay", "started")])
    assert again.message.startswith("pay has started, and is still running.")
    model.add("Hello.")
    assert "pay, has succeeded" in (await user.chat("Hi")).message


async def test_a_user_lists_and_cancels_only_their_own(user, model, clock):
    times = [(clock() + timedelta(days=n)).isoformat() for n in (1, 2)]
    asked = await user.invoke("remind", {"at": times[0]})
    assert "It will run at 2030-01-08 23:30 UTC." in asked.message
    [first] = (await user.confirm(asked)).effects
    clock.advance(seconds=1)
    await user.do("remind", {"at": times[1]})
    assert (await user.invoke("open_actions")).data.count("is scheduled for") == 2

    other = User(user.runtime, "s2", "u2")
    assert (await other.invoke("open_actions")).data == "Nothing is scheduled or under way."
    assert (await other.invoke("cancel_action", {"reference": first.id})).error

    which = await user.invoke("cancel_action")
    assert len(labels(which)) == 2
    cancelled = await user.confirm(await user.select(which, first.id))
    assert "was cancelled, and did not run" in cancelled.data
    clock.advance(days=2)
    await user.runtime.ledger.run_due()
    model.add("Hello.")
    result = await user.chat("Hi")
    assert states(result) == [("remind", "succeeded")]
    assert "reminded u1" in told(model)


async def test_a_cancellation_that_comes_too_late_says_so(user, clock):
    await user.do("remind", {"at": (clock() + timedelta(minutes=1)).isoformat()})
    asked = await user.invoke("cancel_action")
    clock.advance(minutes=1)
    await user.runtime.ledger.run_due()
    assert "It is too late to cancel" in (await user.confirm(asked)).error.message


async def test_the_user_hears_of_a_schedule_that_no_worker_kept(user, model, clock):
    await user.do("remind", {"at": (clock() + timedelta(days=1)).isoformat()})
    clock.advance(days=1, hours=1)
    model.add("Hello.")
    assert "It has expired, and did not run." in (await user.chat("Hi")).message


async def test_the_released_way_to_open_starts_a_worker_only_where_one_is_needed(start):
    plain = App(name="Plain", agents=[Agent(name="A", tools=[tool(lambda: 1, name="one")])])
    runtimes = [await start(plain), await start(later_app.app)]
    assert [bool(each.internal.worker._polling) for each in runtimes] == [False, True]
    assert [each["name"] for each in runtimes[0].list_tools()] == ["one"]


CONFIG = """
http: {{base_url: "{url}"}}
tools:
  - id: pay
    tool:
      description: Pay.
      input_schema: {{properties: {{to: {{type: string}}, at: {{type: string}}}}, required: [to]}}
    request: {{method: POST, url: /payments, map: {{body: {{to: $.to}}}}}}
    behavior:
      effect: side-effect
      run_at: at
      pending: {{ref: $.id, status: $.status, succeeded: [paid], failed: [refused]}}
      reconcile:
        tool: find
        arguments: {{key: {{source: effect, path: $.idempotencyKey}}}}
        status: $.status
        succeeded: [paid]
        failed: [refused]
        not_found: failed
  - id: find
    tool:
      description: Find a payment.
      internal: true
      input_schema: {{properties: {{key: {{type: string}}}}}}
    request: {{method: GET, url: "/payments/{{key}}"}}
  - id: hold
    tool: {{description: Hold a seat., internal: true}}
    request: {{method: POST, url: /holds}}
    behavior: {{effect: side-effect}}
  - id: release
    tool: {{description: Release it., internal: true}}
    request:
      method: DELETE
      url: "/holds/{{id}}"
      map: {{path: {{id: {{source: result, tool: hold, path: $.id}}}}}}
    behavior: {{effect: side-effect}}
  - id: ticket
    tool: {{description: Issue a ticket., internal: true}}
    request: {{method: POST, url: /tickets}}
    behavior: {{effect: side-effect}}
  - id: book
    tool: {{description: Book a seat.}}
    steps: [{{tool: hold, undo: release}}, {{tool: ticket}}]
"""


@pytest.fixture
async def configured(start, backend):
    return User(await start(config_yml=CONFIG.format(url=backend.url), worker=False))


def paths(backend):
    return [f"{request.method} {request.path}" for request in backend.requests]


@pytest.mark.parametrize(
    ("status", "state"), [("paid", "succeeded"), ("refused", "failed"), ("new", "pending")]
)
async def test_a_configured_reply_is_read_by_its_status(configured, backend, status, state):
    backend.reply(whole({"id": "p1", "status": status}))
    assert states(await configured.do("pay", {"to": "Gym"})) == [("pay", state)]


@pytest.mark.parametrize("hang_up", [False, True])
async def test_such_a_reply_proves_nothing_if_it_cannot_be_read(configured, backend, hang_up):
    backend.reply(Raw([b'{"status": "ref'], 200, "application/json", hang_up=hang_up))
    assert states(await configured.do("pay", {"to": "Gym"})) == [("pay", "unknown")]


@pytest.mark.parametrize(
    ("first", "found", "state"),
    [
        (DROP, whole({"status": "paid"}), "succeeded"),
        (DROP, whole({}, status=404), "failed"),
        (DROP, whole({}, status=500), "unknown"),
        (whole({"id": "p1"}), whole({}, status=404), "pending"),
        (whole({"id": "p1"}), whole({"status": "refused"}), "failed"),
    ],
)
async def test_a_configured_schedule_is_sent_and_reconciled(
    configured, backend, clock, first, found, state
):
    await configured.do("pay", {"to": "Gym", "at": "2030-01-08 09:00"})
    backend.reply(first, found)
    for wait in timedelta(hours=9.5), timedelta(minutes=5):
        clock.time += wait
        await configured.runtime.ledger.run_due()
    [effect] = await configured.runtime.effects()
    assert effect.state == state
    assert paths(backend) == ["POST /payments", f"GET /payments/{effect.idempotency_key}"]


async def test_a_configured_undo_reads_its_steps_result(configured, backend):
    backend.reply(whole({"id": "h9"}), whole({"error": "Sold out."}, status=422))
    result = await configured.do("book")
    assert paths(backend) == ["POST /holds", "POST /tickets", "DELETE /holds/h9"]
    assert "hold was done, and then undone; ticket failed" in result.error.message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("tool: find\n", "tool: fnd\n", "Did you mean 'find'"),
        ("tool: find\n", "tool: hold\n", "read-only"),
        ("undo: release", "undo: relase", "Did you mean 'release'"),
        ("tool: hold, path", "tool: ticket, path", "earlier step"),
        ("run_at: at", "run_at: when", "when"),
        ("succeeded: [paid], failed: [refused]}", "}", "status goes together"),
    ],
)
async def test_a_configured_mistake_is_named(start, old, new, words):
    with pytest.raises(OncewardError, match=words):
        await start(config_yml=CONFIG.format(url="http://127.0.0.1:9").replace(old, new))
