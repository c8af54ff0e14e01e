"""Every protocol can answer a selection that has `many`."""

import json

import httpx2
import jsonschema
import openai
import pytest
from ag_ui.core import Event
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult
from pydantic import TypeAdapter

from onceward.turn.request import MAX_CHOICES
from tests.support.serving import BASKET, KEY, eventually, execution, fresh, served

pytestmark = pytest.mark.heavy

CHOSEN = {"items": "Lamp, Vase"}
MALFORMED = [[], ["7"] * (MAX_CHOICES + 1), [["7"]], [None], [True]]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with served(tmp_path_factory.mktemp("shop"), BASKET) as api:
        yield api


def test_the_select_route(shop):
    asked = shop.call(me := fresh(), "chat", message="refund")["selection"]
    assert asked["many"] is True
    for choice in MALFORMED:
        body = {"userId": me, "selectionId": asked["id"], "choice": choice}
        assert shop.post(f"/v1/sessions/{me}/select", json=body).status_code == 422
    unknown = shop.call(me, "select", selectionId=asked["id"], choice=["7", "1"])
    assert unknown["error"]["code"] == "INPUT_SELECTION_INVALID"
    chosen = shop.call(me, "select", selectionId=asked["id"], choice=["9", "7", "9"])
    assert chosen["confirmation"]["preview"] == CHOSEN


def test_a_single_selection_refuses_several_ids(api):
    asked = api.call(me := fresh(), "invoke", tool="freeze")["selection"]
    refused = api.call(me, "select", selectionId=asked["id"], choice=["debit", "credit"])
    assert (asked["many"], refused["error"]["code"]) == (False, "INPUT_SELECTION_INVALID")


@pytest.mark.parametrize("is_async", [False, True])
def test_the_execute_api(shop, is_async):
    first = shop.execute(me := fresh(), "refund")
    assert first["output"][0]["content"].startswith("Please choose one or more.\n1. Lamp\n")
    assert first["result"]["selection"]["many"] is True
    answer = {"type": "selection", "id": first["result"]["selection"]["id"]}
    for choice in MALFORMED:
        body = execution(me, answer | {"choice": choice})
        assert shop.post("/runs/execute", json=body).status_code == 422
    reply = shop.execute(me, answer | {"choice": ["7", "9"]}, isAsync=is_async)
    if is_async:
        path = f"/runs/{reply['runId']}/status"
        reply = eventually(lambda: shop.ok("POST", path)["run"]["kwargs"])
    assert reply["result"]["confirmation"]["preview"] == CHOSEN


def test_an_openai_client(shop):
    def say(**message):
        completion = client.chat.completions.create(model="Shop", messages=[message])
        return completion.choices[0].message.tool_calls[0]

    def choose(choice):
        return say(role="tool", tool_call_id=asked.id, content=json.dumps({"choice": choice}))

    with openai.OpenAI(base_url=f"{shop.url}/v1", api_key=KEY) as client:
        asked = say(role="user", content="refund")
        assert json.loads(asked.function.arguments)["many"] is True
        for choice in MALFORMED:
            with pytest.raises(openai.BadRequestError, match="a list of 1 to 1,000 ids"):
                choose(choice)
        assert json.loads(choose(["7", 9]).function.arguments)["preview"] == CHOSEN


def test_ag_ui(shop):
    thread = fresh()

    def interrupt(**body):
        events = shop.events("/ag-ui", {"threadId": thread, "runId": fresh(), **body})
        return TypeAdapter(Event).validate_python(events[-1]).outcome.interrupts[0]

    def resume(choice):
        return [{"interruptId": asked.id, "status": "resolved", "payload": {"choice": choice}}]

    asked = interrupt(messages=[{"role": "user", "content": "refund"}])
    schema = jsonschema.Draft202012Validator(asked.response_schema)
    for choice in MALFORMED:
        assert not schema.is_valid({"choice": choice})
        body = {"threadId": thread, "runId": fresh(), "resume": resume(choice)}
        assert shop.post("/ag-ui", json=body).status_code == 400
    assert schema.is_valid({"choice": ["7", "9"]})
    assert interrupt(resume=resume(["7", "9"])).metadata["preview"] == CHOSEN


async def refund_by_mcp(shop, mode, content):
    """Call the tool, choose with `content`, and approve. Return the forms' fields and the reply."""
    forms = []

    async def answer(_, params):
        forms.append(params.requested_schema["properties"])
        return ElicitResult(action="accept", content=content if forms[-1] else {})

    async with httpx2.AsyncClient(headers={"x-api-key": KEY}) as http:
        transport = streamable_http_client(f"{shop.url}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=answer) as client:
            return forms, await client.call_tool("refund")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_mcp_asks_with_a_multi_select_enum(shop, mode):
    forms, reply = await refund_by_mcp(shop, mode, {"choice": ["7", "9"]})
    labels = {"7": "Lamp", "8": "Rug, red", "9": "Vase"}
    items = {"anyOf": [{"const": id, "title": label} for id, label in labels.items()]}
    assert forms[0] == {"choice": {"type": "array", "items": items, "minItems": 1, "maxItems": 3}}
    assert reply.content[0].text == "Refunded 7 and 9."
    _, reply = await refund_by_mcp(shop, mode, {"choice": []})
    assert (reply.is_error, reply.content[0].text) == (True, "Choose at least one of the options.")


async def test_an_older_mcp_client_gets_a_boolean_for_each_option(shop, monkeypatch):
    monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", "2025-06-18")
    forms, reply = await refund_by_mcp(shop, "legacy", {"7": True, "8": False, "9": True})
    assert forms[0]["8"] == {"type": "boolean", "title": "Rug, red", "default": False}
    assert reply.content[0].text == "Refunded 7 and 9."
