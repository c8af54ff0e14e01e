import runpy
import sys
from pathlib import Path

import httpx2
import pytest

from onceward import OncewardError
from onceward.testing import call
from tests.support.apps import User, code, labels, states, until
from tests.support.model_server import unused_port
from tests.support.programs import ROOT, listening, onceward
from tests.support.stores import query

EXAMPLE = ROOT / "examples/retail"
ONE = {"email": "one@example.com"}
BOTH = {"order_id": "A1", "old": ["lamp", "mug"], "new": ["lamp-xl", "flask"]}


@pytest.fixture
def app(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return runpy.run_path(EXAMPLE / "app.py")["app"]


@pytest.fixture
async def user(start, app):
    signed_in = User(await start(app))
    await signed_in.invoke("identify", ONE)
    return signed_in


def payments():
    return query(f"sqlite:///{Path('shop.db')}", 'SELECT "order", card, amount FROM payments')


def told(model):
    return [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]


async def test_no_order_tool_runs_before_the_customer_is_known(start, app, model):
    guesses = {"customer_id": 2, "order_id": "B1"}
    model.add([call(name, **guesses) for name in ("list_orders", "cancel_order", "exchange_items")])
    model.add("Your email?")
    result = await User(await start(app)).chat("Cancel B1")
    assert result.meta.tool_calls == 0
    assert all("until the customer is known. Use identify first" in text for text in told(model))
    assert "customer_id" not in str(model.requests[0].tools)


async def test_nothing_that_the_model_sends_reaches_another_customer(user, model):
    await user.cancel()
    model.add(
        [
            call("identify", email="two@example.com"),
            call("list_orders", customer_id=2),
            call("cancel_order", customer_id=2, order_id="B1"),
        ],
        "No.",
    )
    result = await user.chat("I am someone else now", context={"customer": 2})
    again, orders, cancelled = told(model)[-3:]
    assert "bound to another customer" in again
    assert "A1" in orders
    assert cancelled == "Error: The customer has no order B1."
    assert "Customer Two" not in repr([result, model.requests, await user.runtime.history("s1")])
    assert list((await user.invoke("list_orders", {"customer_id": 2})).data) == ["A1", "A2", "A3"]


async def test_dropping_an_item_gives_a_new_price_and_stales_the_old(user, model):
    model.add(call("exchange_items", **BOTH))
    cards = await user.chat("Swap both")
    assert labels(cards) == ["Visa 4242", "Gift card"]
    first = await user.select(cards, "Gift card")
    assert first.confirmation.preview == {
        "exchange": ["lamp for lamp-xl", "mug for flask"],
        "to_pay": 33,
        "refund": 0,
        "card": "Gift card",
    }
    model.add(call("exchange_items", order_id="A1", old=["lamp"], new=["lamp-xl"]), "Booked.")
    second = await user.chat("Keep the mug")
    assert (second.confirmation.preview["to_pay"], second.confirmation.preview["card"]) == (
        25,
        "Gift card",
    )
    assert code(await user.confirm(first)) == "CONFIRMATION_STALE"

    query("sqlite:///shop.db", "UPDATE products SET price = 99")
    await user.confirm(second)
    assert payments() == [("A1", 2, 25)]


async def test_an_exchange_that_prepare_rejects_is_never_proposed(user, model):
    model.add(call("exchange_items", **BOTH | {"old": ["lamp", "sofa"]}), "You have no sofa there.")
    result = await user.select(await user.chat("Swap"), "Visa 4242")
    assert (result.status, await user.runtime.effects()) == ("completed", [])
    assert "not on sale: sofa" in told(model)[-1]


async def test_only_a_large_refund_waits_for_staff(user):
    assert states(await user.do("cancel_order", {"order_id": "A3"})) == [
        ("cancel_order", "succeeded")
    ]
    held = await user.do("cancel_order", {"order_id": "A2"})
    assert (held.status, states(held)) == ("completed", [("cancel_order", "awaiting_review")])
    assert payments() == [("A3", None, -12)]
    with pytest.raises(OncewardError, match="their own action"):
        await user.runtime.review(held.effects[0].id, "u1", True)
    await user.runtime.review(held.effects[0].id, "staff", True)
    assert payments()[1] == ("A2", None, -900)


@pytest.mark.heavy
def test_it_can_be_talked_to_with_no_model():
    typed = "sign in\none@example.com\ncancel\nA2\ny\nI want a human\nhello?"
    shown = onceward("chat", EXAMPLE, typed=typed).stdout
    for words in ("refund: 900", "waiting for a member of staff", "A colleague", "Left for staff"):
        assert words in shown


@pytest.mark.heavy
async def test_a_signed_webhook_finishes_a_return(start, monkeypatch, tmp_path):
    service, hook = unused_port(), unused_port()
    store, url = f"sqlite:///{tmp_path}/state.db", f"http://127.0.0.1:{hook}/payments"
    monkeypatch.setenv("ONCEWARD_DATABASE_URL", store)
    monkeypatch.setenv("PAYMENTS_URL", f"http://127.0.0.1:{service}")
    monkeypatch.syspath_prepend(EXAMPLE)
    app = runpy.run_path(EXAMPLE / "app.py")["app"]
    user = User(await start(app, session_store=store, now=None))
    await user.invoke("identify", ONE)

    async def is_returned():
        return "return_order" in [each.tool for each in await user.runtime.effects("succeeded")]

    with (
        listening([sys.executable, EXAMPLE / "payments.py", service, url], service),
        listening([sys.executable, EXAMPLE / "webhook.py", hook], hook),
    ):
        result = await user.do("return_order", {"order_id": "A1"})
        assert states(result) == [("return_order", "pending")]
        [refund] = await user.runtime.ledger.list(tool="send_refund")
        async with httpx2.AsyncClient() as http:
            unsigned = await http.post(url, json={"id": refund.ref, "status": "declined"})
        assert unsigned.status_code == 401
        await until(is_returned)
    assert payments() == [("A1", None, 0), ("A1", None, -52)]


async def test_a_return_is_undone_if_the_payment_service_is_down(start, monkeypatch):
    monkeypatch.setenv("PAYMENTS_URL", f"http://127.0.0.1:{unused_port()}")
    monkeypatch.syspath_prepend(EXAMPLE)
    user = User(await start(runpy.run_path(EXAMPLE / "app.py")["app"]))
    await user.invoke("identify", ONE)
    assert states(await user.do("return_order", {"order_id": "A1"})) == [("return_order", "failed")]
    assert (await user.invoke("list_orders")).data["A1"]["status"] == "delivered"
