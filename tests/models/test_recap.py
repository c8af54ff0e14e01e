"""The recap accounts for every action, fits its room, and shows a model nothing new."""

import json
import re

import pytest

from agenticai_core.designtime.models import Agent, App, Tool
from agenticai_core.testing import call
from tests.support.apps import User
from tests.support.stores import query

SHORT = {"max_history_messages": 4}


async def recap_after(user, model, turns=3):
    for _ in range(turns):
        model.add("Hello.")
        await user.chat("Hi")
    return model.requests[-1].messages[1]["content"]


def paying(effect, error=None):
    @Tool.register(effect="read-only", internal=True, response={"private_fields": ["iban"]})
    def account():
        return {"iban": "PRIVATE"}

    preview = {
        "email": {"source": "session", "path": "$.email"},
        "from": {"source": "dependency", "tool": "account", "path": "$.iban"},
    }
    declared = {"effect": effect, "preview": preview} if effect else {}

    @Tool.register(depends_on=[{"tool": "account", "map": {"iban": "$.iban"}}], **declared)
    def pay(amount: int, iban: str):
        if error:
            raise error

    return pay, account


@pytest.mark.parametrize(
    ("effect", "unstored", "listed"),
    [
        ("side-effect", [], "pay (amount: 5)"),
        (None, [], "pay (amount: 5)"),
        # Rows as earlier releases wrote them.
        ("side-effect", ["given"], "pay (amount: 5)"),
        ("side-effect", ["given", "shown"], "pay"),
        (None, ["given"], "pay"),
    ],
)
async def test_only_the_callers_arguments_are_listed(start, model, store, effect, unstored, listed):
    user = User(await start(*paying(effect), session=SHORT), context={"email": "PRIVATE"})
    result = await user.invoke("pay", {"amount": 5})
    if effect:
        await user.confirm(result)
    [(frozen,)] = query(store, "SELECT frozen FROM onceward_ledger")
    kept = {key: value for key, value in json.loads(frozen).items() if key not in unstored}
    query(store, f"UPDATE onceward_ledger SET frozen = '{json.dumps(kept)}'")
    assert (await recap_after(user, model)).endswith(f"record:\n- {listed}: succeeded")
    assert "PRIVATE" not in str([request.messages for request in model.requests])


async def test_news_of_an_outcome_does_not_show_the_preview(start, model):
    user = User(await start(*paying("side-effect", OSError())), context={"email": "PRIVATE"})
    [lost] = (await user.do("pay", {"amount": 5})).effects
    await user.runtime.resolve(lost.id, "succeeded")
    await recap_after(user, model, turns=1)
    seen = str(model.requests[-1].messages)
    assert ('pay({"amount":5}), is now recorded' in seen, "PRIVATE" in seen) == (True, False)


async def test_every_call_with_no_declared_effect_is_listed_or_counted(start, model, store):
    @Tool.register
    def refund(order: str): ...

    @Tool.register
    def lookup(page: int): ...

    limits = {"rate_limits": {"tool_calls": None}, "session": SHORT}
    user = User(await start(refund, lookup, **limits))
    for page in range(130):
        await user.invoke("lookup", {"page": page})
        if page == 27:
            await user.invoke("refund", {"order": "A-77"})
    lines = (await recap_after(user, model)).partition("record:\n")[2].splitlines()
    assert lines == [
        *(f"- lookup (page: {page}): succeeded" for page in range(25)),
        "- refund (order: A-77): succeeded",
        *(f"- lookup (page: {page}): succeeded" for page in range(105, 130)),
        "- 80 more calls of lookup: succeeded",
    ]


@pytest.mark.parametrize(
    ("text", "error", "state"),
    [
        ("请尽快处理这个订单" * 20, None, "succeeded"),
        ("hello " * 30, OSError(), "outcome unknown, so do not try it again"),
    ],
    ids=["chinese", "open"],
)
async def test_the_recap_takes_a_third_of_the_window_at_most(start, model, text, error, state):
    @Tool.register(effect="side-effect")
    def send(text: str):
        if error:
            raise error

    user = User(await start(send, session={"max_history_tokens": 2000}))
    for number in range(35):
        await user.do("send", {"text": f"{number} {text}"})
    recap = await recap_after(user, model)
    [counted] = re.findall(rf"- (\d+) more calls of send: {state}$", recap)
    assert int(counted) + recap.count("- send (") == 35
    assert ("(text: 0 " in recap, "(text: 34 " in recap) == (True, True)
    assert len(recap.encode()) < 8000 // 3


async def test_cutting_a_workers_reply_does_not_hide_its_action(start, model):
    @Tool.register(effect="side-effect")
    def refund(order: str): ...

    agents = [
        Agent(name="Teller", description="Refunds.", tools=[refund]),
        Agent(name="Desk", description="Informs."),
    ]
    user = User(await start(App(name="T", agents=agents, session={"max_history_tokens": 3000})))
    model.add(call("Teller", task="Help"), call("refund", order="A-77"))
    model.add("I looked into it. " * 400 + "I refunded A-77.", "All sorted.")
    await user.confirm(await user.chat("Help"))
    model.add(call("Desk", task="Inform"), "Some info. " * 500, "There.")
    await user.chat("Tell me more")
    _, recap, first, *rest = model.requests[-1].messages
    assert (first["content"], "A-77" in str(rest)) == ("Help", False)
    assert recap["content"].endswith("- refund (order: A-77): succeeded")
    assert "The start of this conversation" not in recap["content"]
