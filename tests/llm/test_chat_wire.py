"""The OpenAI chat wire, with the faults that other clients shipped."""

import pytest

from agent_core import Message, Session
from agent_core.plugins import OpenAICompatibleProvider
from tests.support.model_server import assert_paired, call, delta, says, sse, whole
from tests.support.wires import asking, config, tool


def streamed(core, server, *events, **settings):
    server.reply(sse(*events))
    *_, final = core.send_request_stream(asking(), config(server, **settings))
    return final["session"], final["messages"][-1]


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def answered(session):
    """The session with a result for each call of its last message."""
    calls = session.messages[-1].metadata["tool_calls"]
    results = [Message("tool", "ok", {"tool_call_id": each["id"]}) for each in calls]
    return Session("s", [*session.messages, *results])


@pytest.mark.parametrize(
    ("first", "rest", "second"),
    [
        ({"id": "a"}, {}, {"id": "b"}),
        ({"id": "a", "index": 0}, {"index": 0}, {"id": "b", "index": 0}),
        ({"id": "a", "index": 1}, {"index": 1}, {"id": "b", "index": 5}),
        ({"id": "a", "index": 0}, {"index": 1}, {"id": "b", "index": 2}),
        ({"id": "a", "index": 0}, {"id": "a2", "index": 0}, {"id": "b", "index": 1}),
        ({"id": "x"}, {"id": "x"}, {"id": "x"}),
        ({}, {}, {}),
    ],
)
def test_streamed_calls_are_told_apart_however_they_are_numbered(core, server, first, rest, second):
    _, reply = streamed(
        core,
        server,
        piece("balance", '{"acct":', **first),
        piece(None, '"A"}', **rest),
        piece("rates", "{}", **second),
        delta("tool_calls"),
    )
    assert [each["function"] for each in reply["metadata"]["tool_calls"]] == [
        {"name": "balance", "arguments": '{"acct":"A"}'},
        {"name": "rates", "arguments": "{}"},
    ]


@pytest.mark.parametrize("given", ["", "x"])
def test_ids_that_repeat_or_go_missing_still_pair(core, server, given):
    one = call("balance", {}, given)
    server.reply(says(None, one, one), says(None, call("balance", {}, "x")), says("Done"))
    session = asking()
    for _ in range(2):
        session = answered(core.send_request(session, config(server))[0])
    core.send_request(session, config(server))
    assert_paired(server.last.body["messages"])
    assert sum(m["role"] == "tool" for m in server.last.body["messages"]) == 3


@pytest.mark.parametrize("nothing", ["", None, "null", " "])
def test_no_arguments_are_an_empty_object(core, server, nothing):
    session, reply = streamed(core, server, piece("rates", nothing, id="a"), delta("tool_calls"))
    assert reply["metadata"]["tool_calls"] == [call("rates", "{}", "a")]
    server.reply(says("Done"))
    core.send_request(answered(session), config(server))
    assert server.last.body["messages"][1]["tool_calls"] == [call("rates", "{}", "a")]


def test_usage_after_the_finish_is_kept_and_absent_usage_is_unknown(core, server):
    counts = {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    _, reply = streamed(core, server, delta("stop", content="Hi"), {"choices": [], "usage": counts})
    assert reply["metadata"]["usage"] == {"input_tokens": 9, "output_tokens": 2, "cached_tokens": 4}
    assert server.last.body["stream_options"] == {"include_usage": True}
    _, reply = streamed(core, server, delta("stop", content="Hi"))
    assert "usage" not in reply["metadata"]


@pytest.mark.parametrize("arguments", ['{"to":"B","amount":10', ""])
def test_a_call_cut_short_is_never_run_or_replayed(core, server, arguments):
    session, reply = streamed(core, server, piece("transfer", arguments, id="a"), delta("length"))
    assert reply["metadata"]["finish_reason"] == "length"
    (result,) = core.execute_tool_calls(reply["metadata"]["tool_calls"], {})
    assert result["metadata"]["is_error"]
    assert "cut short" in result["content"]
    server.reply(says("Sorry"))
    core.send_request(answered(session), config(server))
    assert server.last.body["messages"][1]["tool_calls"] == [call("transfer", "{}", "a")]


def test_reasoning_returns_to_its_provider_alone_and_is_not_text(core, server):
    thought = delta(reasoning_content="Private thought")
    session, reply = streamed(core, server, thought, piece("rates", "{}", id="a"), delta("stop"))
    assert (reply["content"], reply["metadata"]["reasoning"]) == ("", "Private thought")
    assert reply["metadata"]["finish_reason"] == "tool_calls"
    session = core.import_session(core.export_session(answered(session)))
    server.otherwise = says("Done")
    core.send_request(session, config(server))
    assert server.last.body["messages"][1]["reasoning_content"] == "Private thought"
    core.send_request(
        session, config(server, base_url=server.url.replace("127.0.0.1", "localhost"))
    )
    assert "Private thought" not in str(server.last.body)


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "max_completion_tokens"),
        ("https://mine.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_the_output_limit_has_one_name_for_each_endpoint(url, key):
    provider = OpenAICompatibleProvider()
    settings = {"model": "m", "base_url": url, "api_key": "k", "timeout": 1, "max_tokens": 100}
    _, state = provider.initialize_request([], provider.init(settings))
    assert state["request"] == {"model": "m", key: 100}


def test_a_tool_name_that_providers_refuse_is_mapped_both_ways(core, server):
    server.reply(lambda r: says(None, call(r.body["tools"][0]["function"]["name"], {})))
    _, reply = core.send_request(asking(), config(server, tools=[tool("bank.get balance")]))
    assert server.last.body["tools"][0]["function"]["name"].isidentifier()
    assert reply["metadata"]["tool_calls"][0]["function"]["name"] == "bank.get balance"


@pytest.mark.parametrize(
    ("suffix", "version", "path"),
    [
        ("/", None, "/openai/v1/chat/completions"),
        ("/openai/v1/", None, "/openai/v1/chat/completions"),
        ("", "2024-10-21", "/openai/deployments/a%2Fb/chat/completions?api-version=2024-10-21"),
    ],
)
def test_azure_addresses_a_deployment(core, server, suffix, version, path):
    server.reply(whole({"choices": [{"message": {}, "finish_reason": "content_filter"}]}))
    settings = {"base_url": server.url + suffix, "api_version": version, "model": "a/b"}
    _, reply = core.send_request(asking(), config(server, "azure_openai", max_tokens=9, **settings))
    assert (server.last.path, server.last.headers["api-key"]) == (path, "sk-test-key")
    assert "authorization" not in server.last.headers
    assert server.last.body["max_completion_tokens"] == 9
    assert reply["metadata"]["finish_reason"] == "content_filter"
