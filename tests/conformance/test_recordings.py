"""Real replies of real providers, served over a socket and cut into pieces."""

import json
import random

import pytest

from agent_core import ProviderError
from tests.support.model_server import Raw
from tests.support.programs import conformance_data
from tests.support.wires import asking, config

COUNTS = {"anthropic": 64, "gemini": 83, "openai_compatible": 176, "openai_responses": 70}


def cut(body, cuts):
    places = sorted(random.Random(body).sample(range(len(body)), min(cuts, len(body))))
    pieces = [body[a:b] for a, b in zip([0, *places], [*places, None], strict=True)]
    return [step for piece in pieces for step in (piece, 1e-5)]


async def outcome(core, settings, stream):
    try:
        if stream:
            *partials, final = [e async for e in core.send_request_stream_async(asking(), settings)]
            (reply,) = final["messages"]
            assert "".join(p["message"]["content"] for p in partials) == reply["content"]
        else:
            _, (reply,) = await core.send_request_async(asking(), settings)
    except ProviderError:
        return {"error": True}
    calls = [call["function"] for call in reply["metadata"].get("tool_calls", ())]
    calls = [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in calls]
    return {"text": reply["content"], "tool_calls": calls}


@pytest.mark.parametrize("cuts", [0, 25, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("provider", COUNTS)
async def test_every_recording_gives_its_expected_reply(core, server, provider, cuts):
    lines = conformance_data(f"recordings/{provider}.jsonl").read_bytes().splitlines()
    assert len(lines) >= COUNTS[provider]
    for recording in map(json.loads, lines):
        streamed = recording["stream"] and recording["status"] == 200
        kind = "text/event-stream" if streamed else "application/json"
        server.reply(Raw(cut(recording["body"].encode(), cuts), recording["status"], kind))
        got = await outcome(core, config(server, provider), recording["stream"])
        assert got == recording["expect"], recording["name"]
