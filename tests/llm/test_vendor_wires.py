"""Anthropic, Gemini and Responses: what must come back unchanged, and to whom."""

import itertools
import json

import pytest

from agent_core import Message, ProviderError, Session
from agent_core.plugins import WebSearchFeature
from tests.support.model_server import call, says, sse, whole
from tests.support.wires import (
    WIRES,
    anthropic_events,
    anthropic_message,
    asking,
    config,
    gemini_reply,
    response,
    text_reply,
    tool,
)

THINKING = [
    {"type": "thinking", "thinking": "SECRET-thought", "signature": "SECRET-signature"},
    {"type": "redacted_thinking", "data": "SECRET-redacted"},
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "toolu_1", "name": "balance", "input": {"acct": "A"}},
    {"type": "tool_use", "id": "toolu_2", "name": "rates", "input": {}},
]
SIGNED = [
    {"functionCall": {"name": "balance", "args": {"acct": "A"}}, "thoughtSignature": "SECRET-sig"},
    {"functionCall": {"name": "rates", "args": {}}},
]
ENCRYPTED = [
    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SECRET-encrypted"},
    {"type": "function_call", "call_id": "c1", "name": "balance", "arguments": '{"acct":"A"}'},
    {"type": "function_call", "call_id": "c2", "name": "rates", "arguments": "{}"},
]
_CHAT = says(
    None, call("balance", {"acct": "A"}, "a.1"), call("rates", {}, "a.2"), reasoning="SECRET"
)
TWO_CALLS = {
    "openai_compatible": _CHAT,
    "azure_openai": _CHAT,
    "anthropic": sse(*anthropic_events(anthropic_message(*THINKING, stop="tool_use"))),
    "gemini": sse(gemini_reply(SIGNED[0], finish=None), gemini_reply(SIGNED[1], {"text": ""})),
    "openai_responses": sse(
        {"type": "response.output_item.added", "item": {**ENCRYPTED[0], "encrypted_content": "SE"}},
        *({"type": "response.output_item.done", "item": item} for item in ENCRYPTED),
        {"type": "response.completed", "response": response()},
    ),
}


def continue_on(core, server, first, second):
    """Get two calls from one provider, save and reload, answer them, and go on with another."""
    server.reply(TWO_CALLS[first], text_reply(second, "Done"))
    *_, final = core.send_request_stream(asking(), config(server, first))
    session = core.import_session(core.export_session(final["session"]))
    calls = final["messages"]["metadata"]["tool_calls"]
    assert [json.loads(each["function"]["arguments"]) for each in calls] == [{"acct": "A"}, {}]
    for each, text in zip(calls, ("RESULT-12", "RESULT-declined"), strict=True):
        metadata = {"tool_call_id": each["id"], "is_error": "declined" in text}
        session = core.add_message(session, "tool", text, metadata)
    session = core.add_message(session, "user", "And now?")
    assert core.send_request(session, config(server, second))[1]["content"] == "Done"
    return server.last.body


@pytest.mark.parametrize(("first", "second"), list(itertools.product(WIRES, WIRES)))
def test_a_conversation_moves_between_providers_without_their_reasoning(
    core, server, first, second
):
    body = json.dumps(continue_on(core, server, first, second))
    assert ("SECRET" in body) == (first == second)
    assert body.index("balance") < body.index("RESULT-12") < body.index("RESULT-declined")


def test_anthropic_gets_its_thinking_back_and_both_results_ahead_of_any_text(core, server):
    _, assistant, user = continue_on(core, server, "anthropic", "anthropic")["messages"]
    assert assistant["content"] == THINKING
    assert [(b["type"], b.get("tool_use_id"), b.get("is_error")) for b in user["content"]] == [
        ("tool_result", "toolu_1", None),
        ("tool_result", "toolu_2", True),
        ("text", None, None),
    ]
    assert server.last.headers["anthropic-version"] == "2023-06-01"


def test_anthropic_gets_ids_that_it_accepts(core, server):
    _, assistant, user = continue_on(core, server, "openai_compatible", "anthropic")["messages"]
    ids = [block["id"] for block in assistant["content"]]
    assert all(each.isalnum() for each in ids)
    assert [block["tool_use_id"] for block in user["content"][:2]] == ids


def test_an_anthropic_call_cut_short_is_not_run_or_replayed(core, server):
    broken = {"type": "tool_use", "id": "t", "name": "transfer", "input": '{"amount":10'}
    server.reply(sse(*anthropic_events(anthropic_message(THINKING[0], broken, stop="max_tokens"))))
    *_, final = core.send_request_stream(asking(), config(server, "anthropic"))
    (result,) = core.execute_tool_calls(final["messages"]["metadata"]["tool_calls"], {})
    assert "cut short" in result["content"]
    server.reply(text_reply("anthropic", "Sorry"))
    core.send_request(core.add_message(final["session"], **result), config(server, "anthropic"))
    assert server.last.body["messages"][1]["content"] == [THINKING[0], {**broken, "input": {}}]


@pytest.mark.parametrize(
    ("model", "sent"), [("claude-3-5-sonnet", True), ("claude-sonnet-5", False)]
)
def test_top_p_goes_with_temperature_only_where_anthropic_allows(core, server, model, sent):
    server.reply(whole(anthropic_message(stop="a_new_reason")))
    settings = config(
        server, "anthropic", model=model, temperature=1, top_p=0.7, presence_penalty=1
    )
    assert core.send_request(asking(), settings)[1]["metadata"]["finish_reason"] == "stop"
    assert ("top_p" in server.last.body) == sent
    assert "presence_penalty" not in server.last.body


def test_gemini_gets_its_signature_back_on_the_same_part(core, server):
    _, model, results, user = continue_on(core, server, "gemini", "gemini")["contents"]
    assert model == {"role": "model", "parts": SIGNED}
    assert [part["functionResponse"] for part in results["parts"]] == [
        {"name": "balance", "response": {"output": "RESULT-12"}},
        {"name": "rates", "response": {"error": "RESULT-declined"}},
    ]
    assert user["parts"] == [{"text": "And now?"}]


def test_gemini_is_told_that_another_models_call_has_no_signature(core, server):
    first, second = continue_on(core, server, "anthropic", "gemini")["contents"][1]["parts"][1:]
    assert first["thoughtSignature"] == "skip_thought_signature_validator"
    assert "thoughtSignature" not in second


def test_gemini_takes_a_full_json_schema_and_calls_are_checked_against_it(core, server):
    schema = {
        "type": "object",
        "$defs": {"Title": {"type": "string"}},
        "properties": {"title": {"$ref": "#/$defs/Title"}},
        "additionalProperties": False,
    }

    class Notes:
        def get_tool_schemas(self, state):
            return [{"type": "function", "function": {"name": "note", "parameters": schema}}]

        def execute_tool(self, name, payload, state):
            return {"success": True, "result": payload["title"]}

    core.register_tool(Notes)
    arguments = ({"title": "Hi"}, {"title": 1}, {"title": "Hi", "more": 1})
    server.reply(
        whole(gemini_reply(*({"functionCall": {"name": "note", "args": a}} for a in arguments)))
    )
    _, reply = core.send_request(asking(), config(server, "gemini"))
    declared = server.last.body["tools"][0]["functionDeclarations"]
    assert declared == [{"name": "note", "parametersJsonSchema": schema}]
    results = core.execute_tool_calls(reply["metadata"]["tool_calls"], {})
    assert [result["metadata"]["is_error"] for result in results] == [False, True, True]


def test_gemini_failures_and_filters(core, server):
    server.reply(whole(gemini_reply(finish="MALFORMED_FUNCTION_CALL")))
    with pytest.raises(ProviderError, match="MALFORMED_FUNCTION_CALL"):
        core.send_request(asking(), config(server, "gemini"))
    server.reply(whole({"promptFeedback": {"blockReason": "SAFETY"}}))
    _, reply = core.send_request(asking(), config(server, "gemini"))
    assert reply["metadata"]["finish_reason"] == "content_filter"


def test_responses_replays_finished_reasoning_and_stores_nothing(core, server):
    body = continue_on(core, server, "openai_responses", "openai_responses")
    assert body["store"] is False
    assert body["input"][1:4] == ENCRYPTED
    assert [item["call_id"] for item in body["input"][4:6]] == ["c1", "c2"]


def test_responses_reports_a_failed_or_incomplete_reply(core, server):
    failed = response(status="failed", error={"code": "server_error", "message": "Oops"})
    server.reply(sse({"type": "response.failed", "response": failed}))
    with pytest.raises(ProviderError, match="Oops") as caught:
        list(core.send_request_stream(asking(), config(server, "openai_responses")))
    assert caught.value.retryable
    server.reply(whole(response(ENCRYPTED[0], status="incomplete")))
    _, reply = core.send_request(asking(), config(server, "openai_responses"))
    assert reply["metadata"]["finish_reason"] == "length"
    assert "provider_data" not in reply["metadata"]


@pytest.mark.parametrize(
    ("provider", "sign"),
    [
        ("openai_compatible", '"web_search_options": {}'),
        ("openai_responses", '{"type": "web_search"}'),
        ("anthropic", '"name": "web_search"'),
        ("gemini", '{"googleSearch": {}}'),
    ],
)
@pytest.mark.parametrize("enabled", [True, False])
def test_web_search_is_the_providers_own(core, server, provider, sign, enabled):
    core.register_feature(WebSearchFeature)
    server.reply(text_reply(provider, "Found"))
    session = Session("s", [Message("user", "News?")])
    settings = config(server, provider, web_search_enabled=enabled, tools=[tool("rates")])
    core.send_request(session, settings)
    assert (sign in json.dumps(server.last.body)) == enabled
