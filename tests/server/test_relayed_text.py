"""A worker's words under a custom orchestrator, as each kind of client gets them."""

import json

import pytest

from tests.support.model_server import says
from tests.support.serving import RELAY, execution, fresh, served

POEM = "The rain falls softly on the quiet town tonight."
RUDE = "What a rude question that was of you, my friend."


def execute_tokens(api):
    events = api.events("/runs/execute", execution(fresh(), "Hi", stream={"enable": True}))
    return [item["content"] for event in events for item in event["output"]]


def openai_chunks(api):
    body = {"model": "Desk", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    lines = api.post("/v1/chat/completions", json=body | {"user": fresh()}).text.split("\n")
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return [text for c in chunks for each in c["choices"] if (text := each["delta"].get("content"))]


CANNOT_TAKE_BACK = [execute_tokens, openai_chunks]


@pytest.mark.parametrize("client", CANNOT_TAKE_BACK)
def test_a_reply_that_is_passed_on_streams_once(relay, client):
    api, model = relay
    model.reply(says(POEM), says(RUDE))
    pieces = client(api)
    assert ("".join(pieces), len(pieces)) == (POEM, 8)
    assert "".join(client(api)) == f"{RUDE}\n\nSorry."  # it broke its word, and its answer is last


@pytest.mark.heavy
def test_otherwise_only_clients_that_can_take_text_back_get_drafts(tmp_path, server):
    server.otherwise = says(RUDE)
    with served(tmp_path, RELAY, OPENAI_BASE_URL=server.url) as api:
        assert [client(api) for client in CANNOT_TAKE_BACK] == [["Sorry."]] * 2
        events = api.events(f"/v1/sessions/{fresh()}/chat", {"message": "Hi"})
    kinds = [event["type"] for event in events if event["type"] in ("draft", "retracted", "text")]
    assert kinds == [*["draft"] * 8, "retracted", "text"]
