"""What a customer is told when the model cannot put a turn into words."""

import asyncio

import pytest

from onceward import tool
from onceward.testing import ScriptedModel, call
from tests.access.helpers import SHOP, user
from tests.access.shop_app import approve_in, shop
from tests.support.model_server import whole
from tests.support.serving import served

AS_CUSTOMER = {"presentation": "ai", "for_customer": True}


@tool(effect="read-only", return_direct=True)
def address() -> str:
    """Show where the shop is."""
    return "1 High Street"


async def stall(request):
    await asyncio.sleep(60)


async def seen_in(session, result):
    return str([result.to_dict(), await session.history()])


@pytest.mark.parametrize(
    "then", [[], [stall], [call("hours")] * 50], ids=["fails", "slow", "loops"]
)
async def test_data_stays_withheld_when_the_model_gives_no_reply(then):
    model = ScriptedModel(call("hours"), *then)
    async with shop().open(database="sqlite://", model=model) as runtime:
        session = runtime.session("s", user_id="u")
        result = await session.chat("Open?", timeout=1 if then == [stall] else None, **AS_CUSTOMER)
        assert result.message or result.error.message
        assert "9 to 5" not in await seen_in(session, result)


async def test_an_action_is_named_although_its_data_is_withheld():
    async with shop().open(database="sqlite://", model=ScriptedModel()) as runtime:
        session = runtime.session("s", user_id="u")
        asked = await session.invoke("pay", **AS_CUSTOMER)
        result = await session.confirm(asked.confirmation.id, **AS_CUSTOMER)
        assert result.message == (
            f"pay has succeeded. Reference: {result.effects[0].id}.\n\n"
            "The assistant could not write a reply."
        )
        assert "Paid by" not in await seen_in(session, result)


async def test_a_direct_result_is_given_without_the_data_that_led_to_it():
    model = ScriptedModel(call("hours"), call("address"))
    async with shop(address).open(database="sqlite://", model=model) as runtime:
        session = runtime.session("s", user_id="u")
        result = await session.chat("Where are you?", **AS_CUSTOMER)
        assert result.data == result.message == "1 High Street"
        assert "9 to 5" not in await seen_in(session, result)


async def test_cancel_does_not_say_that_nothing_is_pending_beside_an_open_action():
    async with shop().open(database="sqlite://") as runtime:
        session = runtime.session("s", user_id="u")
        await approve_in(session, "refund", order="A")
        assert "does not stop an action" in (await session.cancel()).message


@pytest.mark.heavy
def test_only_the_service_reads_what_the_provider_said(tmp_path, server):
    server.otherwise = lambda _: whole({"error": {"message": "Account 4711 is closed."}}, 400)
    with served(tmp_path, SHOP, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key") as api:
        assert "4711" in api.call("a", "chat", message="Hi")["error"]["message"]
        me = user(api, "u")
        result = api.ok("POST", "/v1/sessions/b/chat", {"message": "Hi"}, headers=me)
        assert result["error"]["code"] == "MODEL_REJECTED"
        assert "4711" not in str([result, api.ok("GET", "/v1/sessions/b", headers=me)])
