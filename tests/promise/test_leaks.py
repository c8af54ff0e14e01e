"""What is meant for operators, or for nobody, reaches neither the customer nor the model."""

import pytest

from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.testing import call
from tests.support.apps import RENT, Bank, User
from tests.support.model_server import whole

INSIDE = "duplicate key on pay-db-3.internal"


def crash(**_):
    raise RuntimeError(INSIDE)


async def all_that_is_shown(user, model):
    events = [e.to_dict() async for e in user.runtime.stream.chat(message="Go", **user.options)]
    later = await user.chat("And now?")
    return f"{events} {later} {await user.runtime.history('s1', 'u1')} {model.requests}"


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    "where", ["read-only", "undeclared", "side-effect", "prepare", "review", "dependency", "HTTP"]
)
async def test_an_exceptions_text_goes_to_the_log(start, model, backend, caplog, where, debug):
    backend.otherwise = whole({"trace": INSIDE}, 500)
    Tool.register("source", effect="read-only", internal=True)(lambda: crash())
    options = {
        "read-only": {"effect": "read-only"},
        "side-effect": {"effect": "side-effect", "confirm": False},
        "prepare": {"effect": "side-effect", "prepare": crash},
        "review": {"effect": "side-effect", "review": crash},
        "dependency": {"depends_on": [{"tool": "source", "map": {"id": "$.id"}}]},
    }.get(where, {})
    tool = Tool.register("act", **options)(lambda id=None: crash())
    if where == "HTTP":
        tool = Tool(name="act", type="customTool", request={"method": "GET", "url": backend.url})
    model.add(call("act"), "Sorry.", "Still sorry.")
    user = User(await start(tool, debug=debug))
    assert (INSIDE in await all_that_is_shown(user, model)) == debug
    assert INSIDE in caplog.text
    assert all(INSIDE in effect.error.message for effect in await user.runtime.effects())


async def test_a_providers_exception_stays_in_the_log_too(start, model, caplog):
    model.add(RuntimeError(INSIDE))
    result = await User(await start()).chat("Hi")
    assert (result.status, INSIDE in str(result), INSIDE in caplog.text) == ("error", False, True)


async def test_what_inline_code_throws_is_its_message_to_the_model(start, model):
    code = {"code_type": "javascript", "func": "throw new Error('No such flight')"}
    model.add(call("t"), "Sorry.")
    await User(await start(Tool(name="t", type="inlineTool", **code))).chat("Go")
    assert "No such flight" in model.requests[-1].messages[-1]["content"]


@pytest.mark.parametrize(("presentation", "is_shown"), [("ai", False), ("both", True)])
async def test_history_holds_what_the_user_was_shown(start, model, presentation, is_shown):
    account = Tool.register("account", effect="read-only")(lambda: {"fraud_score": 0.93})
    user = User(await start(account), presentation=presentation)
    model.add(call("account", unknown_input=1), call("account"), "Hello.")
    assert ((await user.chat("Hi")).data is not None) == is_shown
    history = str(await user.runtime.history("s1", "u1"))
    assert ("fraud_score" in history, "unknown_input" in history) == (is_shown, False)


@pytest.mark.parametrize("redeployed", ["renamed", "no longer private"])
async def test_private_fields_outlast_their_tool(start, store, model, redeployed):
    def release(name, **options):
        return Tool.register(name, effect="side-effect", review=True, **options)(
            lambda: {"order": "A7", "card": "4111-PRIVATE"}
        )

    old = User(await start(release("refund", response={"private_fields": ["card"]})))
    asked = await old.invoke("refund")
    await old.confirm(asked)
    await old.runtime.review(asked.confirmation.id, "staff", True)

    user = User(await start(release("refund_order" if redeployed == "renamed" else "refund")))
    model.add("Hello.", "Hello again.")
    assert "PRIVATE" not in await all_that_is_shown(user, model)
    assert (await user.confirm(asked)).data == {"order": "A7"}


@pytest.mark.parametrize("key", [None, {"encryption_key": "sixteen characters"}])
async def test_staff_do_not_keep_a_users_token_alive(start, store, clock, key):
    has_token = Tool.register("has_token")(lambda: bool(RequestContext().auth_token))
    user = User(await start(has_token, *Bank(review=True).tools, authentication=key))
    [held] = (await user.do("transfer", RENT, auth={"token": "the-token"})).effects
    clock.advance(minutes=20)
    await user.runtime.post("s1", "Support", "We are on it.")
    await user.runtime.release("s1")
    await user.runtime.review(held.id, "staff", True)
    clock.advance(minutes=20)
    assert (await user.invoke("has_token")).data is False
