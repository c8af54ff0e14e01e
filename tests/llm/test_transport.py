"""The exchange and the retry policy that every wire shares."""

import json
import subprocess
import sys
import time
from email.utils import formatdate
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_core import ConfigError, ProviderError
from onceward._base import retry
from onceward._base.sse import EventDecoder
from onceward.llm import transport
from tests.support.model_server import Raw, delta, says, sse, unused_port, whole
from tests.support.wires import WIRES, asking, config, text_reply


def refusal(status, **fields):
    return whole({"error": {"message": "Not now", **fields}}, status, retry_after_ms="1")


def failure(core, settings):
    with pytest.raises(ProviderError) as caught:
        list(core.send_request_stream(asking(), settings))
    return caught.value


@given(ending=st.sampled_from(["\n", "\r\n", "\r"]), cuts=st.sets(st.integers(1, 70)))
def test_events_do_not_depend_on_line_ends_or_on_where_reads_end(ending, cuts):
    """Known fault: keep-alive comments, CRLF and reads that end anywhere."""
    text = "\ufeffdata: é\n\n: keep-alive\n\nevent: x\ndata:a\ndata: \u2028b\n\n\ndata: last"
    body, decoder = text.replace("\n", ending).encode(), EventDecoder()
    places = sorted(cuts)
    pieces = [body[a:b] for a, b in zip([0, *places], [*places, None], strict=True)]
    events = [event for piece in pieces if piece for event in decoder.feed(piece)]
    assert [e.decode() for e in events + decoder.close()] == ["é", "a\n\u2028b", "last"]


def test_a_very_long_line_is_read(core, server):
    server.reply(sse(delta("stop", content="x" * 3_000_000)))
    *_, final = core.send_request_stream(asking(), config(server))
    assert len(final["messages"]["content"]) == 3_000_000


@pytest.mark.parametrize("provider", WIRES)
@pytest.mark.parametrize("status", [408, 409, 429, 500, 529])
def test_passing_failures_are_retried(core, server, provider, status):
    server.reply(refusal(status), refusal(status), text_reply(provider, "At last"))
    _, reply = core.send_request(asking(), config(server, provider, max_retries=2))
    assert reply["content"] == "At last"
    assert reply["metadata"]["usage"] == {"input_tokens": 11, "output_tokens": 7}


@pytest.mark.parametrize(
    ("reply", "requests", "retryable"),
    [
        (refusal(503), 3, True),
        (refusal(400), 1, False),
        (refusal(429, code="insufficient_quota"), 1, False),
        (refusal(429, details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), 1, False),
        (whole({"error": {"message": "Not now"}}, 429, retry_after="3600"), 1, True),
        (
            whole({"error": {"message": "Not now", "details": [{"retryDelay": "90s"}]}}, 429),
            1,
            True,
        ),
        (Raw([b"<h1>Not now</h1>"], 307, "text/html", {"location": "/elsewhere"}), 1, False),
    ],
)
def test_a_refusal_carries_its_status_and_message(core, server, reply, requests, retryable):
    server.otherwise = reply
    error = failure(core, config(server, max_retries=None))
    assert (error.status, error.retryable) == (reply.status, retryable)
    assert "Not now" in error.message
    assert len(server.requests) == requests


def test_pauses_double_up_to_the_longest_however_many_failures_there_were():
    assert list(islice(retry.pauses(first=0.5, longest=3), 5)) == [0.5, 1, 2, 3, 3]
    assert retry.backoff(1_000_000, first=500, longest=600_000) == 600_000


def test_the_wait_that_a_provider_asks_for_is_read():
    assert retry.requested_wait({"retry-after-ms": "250", "retry-after": "9"}) == 0.25
    assert retry.requested_wait({"retry-after": "9"}) == 9
    assert 0 < retry.requested_wait({"retry-after": formatdate(time.time() + 50)}) <= 50
    assert retry.requested_wait({"retry-after": "soon"}) is None


@pytest.mark.parametrize(
    "rest",
    [
        sse({"error": {"message": "Overloaded", "type": "server_error"}}),
        Raw([]),
        Raw([b'data: {"choi']),
        Raw([], hang_up=True),
    ],
)
def test_a_stream_that_breaks_is_an_error_and_is_not_retried_once_seen(core, server, rest):
    """Known fault: an error inside a 200, or a stream that just ends."""
    begun = sse(delta(content="Your bal")).pieces
    server.otherwise = Raw([*begun, 0.05, *rest.pieces], hang_up=rest.hang_up)
    stream = core.send_request_stream(asking(), config(server, max_retries=2))
    assert next(stream)["message"]["content"] == "Your bal"
    with pytest.raises(ProviderError):
        next(stream)
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", WIRES)
@pytest.mark.parametrize("reply", [Raw([]), whole({"status": "up"}), whole([1])])
def test_what_is_not_a_reply_is_an_error_on_every_wire(core, server, provider, reply):
    server.reply(reply)
    assert failure(core, config(server, provider)).message


def test_an_unreachable_or_silent_endpoint_is_named(core, server):
    url = f"http://127.0.0.1:{unused_port()}"
    assert f"Could not connect to {url}" in failure(core, config(server, base_url=url)).message
    server.reply(Raw([b": hello\n\n", 5]))
    assert "did not answer within 0.05 s" in failure(core, config(server, timeout=0.05)).message


def test_a_reply_past_the_size_limit_is_refused(core, server, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**20)
    server.reply(Raw([b"data: " + b"x" * 2**21]))
    assert "larger than 1 MB" in failure(core, config(server)).message


def test_a_key_is_never_quoted(core, server):
    server.reply(whole({"error": {"message": "Wrong key sk-test-key"}}, 401))
    assert failure(core, config(server)).message == "Wrong key [redacted] (HTTP 401)"
    with pytest.raises(ConfigError, match="holds a character that no key has"):
        core.send_request(asking(), config(server, api_key="sk-a\r\nx-evil: 1"))


def test_the_vendors_key_goes_only_to_the_endpoint_named_beside_it(core, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-env")
    server.otherwise = says("Hi")
    core.send_request(asking(), config(server, api_key=None))
    assert "authorization" not in server.last.headers
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    core.send_request(asking(), config(server, api_key=None, base_url=None))
    assert server.last.headers["authorization"] == "Bearer sk-from-env"


def test_headers_and_extra_body_reach_the_endpoint(core, server):
    server.reply(text_reply("gemini", "Hi"))
    extras = {"headers": {"X-Team": "a"}, "extra_body": {"generationConfig": {"seed": 1}}}
    core.send_request(asking(), config(server, "gemini", temperature=0, **extras))
    assert server.last.headers["x-team"] == "a"
    assert server.last.body["generationConfig"] == {"temperature": 0, "seed": 1}


def test_a_script_that_closes_nothing_exits_quietly(server, tmp_path):
    server.otherwise = says("Hi")
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/mine.py").write_text("NAME = 'mine'")
    script = f"""
import asyncio, logging
from agent_core import AgentCore
from plugins import mine
from plugins.openai_provider import OpenAICompatibleProvider
core = AgentCore()
core.register_provider(OpenAICompatibleProvider)
session, config = core.create_session(), {json.dumps(config(server))}
core.send_request(session, config)
asyncio.run(core.send_request_async(session, config))
next(core.send_request_stream(session, config))
print(mine.NAME, logging.root.handlers)
"""
    done = subprocess.run(
        [sys.executable, "-W", "always", "-c", script], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("mine []\n", "")
