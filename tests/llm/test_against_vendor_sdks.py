"""Our requests and decoders, held against the vendors' own clients and types."""

import base64
import json
import types
import typing
from collections.abc import Iterable, Mapping, Sequence

import anthropic
import pytest
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google import genai
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from agent_core import Message, Session
from tests.support.model_server import Raw, call, sse
from tests.support.wires import (
    anthropic_events,
    anthropic_message,
    asking,
    config,
    gemini_reply,
    text_reply,
    tool,
)

DATA = base64.b64encode(b"bytes").decode()
PARTS = [
    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}},
    {"type": "image_url", "image_url": {"url": "https://example.com/a.jpg"}},
    {"type": "file", "file": {"file_data": f"data:application/pdf;base64,{DATA}", "filename": "a"}},
]
EVERYTHING = Session(
    "s",
    [
        Message("system", "Be brief."),
        Message("user", "What are these?", multipart_content=PARTS),
        Message(
            "assistant",
            "Looking.",
            {"tool_calls": [call("look", {"at": "a"}, "a"), call("look", {}, "b")]},
        ),
        Message("tool", "A cat", {"tool_call_id": "a"}, PARTS[:1]),
        Message("tool", "Nothing there", {"tool_call_id": "b", "is_error": True}),
        Message("assistant", "A cat."),
        Message("user", "Thanks."),
    ],
)
ANSWER = {"type": "object", "properties": {"animal": {"type": "string"}}}
CHOICES = ["auto", "none", "required", {"type": "function", "function": {"name": "look"}}]


def request(core, server, provider, choice, **settings):
    server.reply(text_reply(provider, "{}"))
    settings |= {"tools": [tool("look", at={"type": "string"})], "tool_choice": choice}
    settings |= {"response_schema": ANSWER, "max_tokens": 50}
    core.send_request(EVERYTHING, config(server, provider, **settings))
    assert json.dumps(server.last.body).count(DATA) == 3
    closed = {"additionalProperties": False} if provider == "anthropic" else {}
    assert json.dumps(ANSWER | closed) in json.dumps(server.last.body)
    return server.last.body


def fits(value, hint):
    """Whether a JSON value is of an SDK's type, with no unknown key at any depth."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(hint):
        fields = typing_extensions.get_type_hints(hint, include_extras=True)
        required = {k for k, kind in fields.items() if typing.get_origin(kind) is typing.Required}
        if not (isinstance(value, dict) and required <= value.keys() <= fields.keys()):
            return False
        return all(fits(item, fields[key]) for key, item in value.items())
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(fits(item, arguments[1]) for item in value.values())
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(hint, type) and origin is None and isinstance(value, hint)


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize(
    ("provider", "shape", "sampling"),
    [
        ("openai_compatible", CompletionCreateParamsNonStreaming, True),
        ("azure_openai", CompletionCreateParamsNonStreaming, True),
        ("openai_responses", ResponseCreateParamsNonStreaming, True),
        ("anthropic", MessageCreateParamsNonStreaming, False),  # its SDK is for a later version
    ],
)
def test_requests_are_of_the_sdks_types(core, server, provider, shape, sampling, choice):
    knobs = {"temperature": 0.5, "top_p": 0.5, "top_k": 5, "presence_penalty": 0.5}
    body = request(core, server, provider, choice, **(knobs if sampling else {}))
    fields = typing_extensions.get_type_hints(shape, include_extras=True)
    assert [key for key, value in body.items() if not fits(value, fields[key])] == []
    assert fits(body, shape)
    assert not fits({**body, "tools": [{**body["tools"][0], "surplus": 1}]}, shape)


def gemini_client(server):
    return genai.Client(
        api_key="sk-test-key",
        vertexai=False,
        http_options={"base_url": server.url, "api_version": "v1beta"},
    )


@pytest.mark.parametrize("choice", CHOICES)
def test_googles_client_sends_the_same_request(core, server, choice):
    ours = request(core, server, "gemini", choice, temperature=0.5, top_k=5, top_p=0.5)
    path = server.last.path
    options = {
        key: value for key, value in ours.items() if key not in ("contents", "generationConfig")
    }
    server.reply(text_reply("gemini", "{}"))
    with gemini_client(server) as client:
        client.models.generate_content(
            model="m",
            contents=[
                genai.types.Content.model_validate_json(json.dumps(c)) for c in ours["contents"]
            ],
            config=genai.types.GenerateContentConfig(**options, **ours["generationConfig"]),
        )
    assert server.last.path == path
    assert spelled_alike(server.last.body) == spelled_alike(ours)


def spelled_alike(value):
    """Google reads each field in camelCase or snake_case, and base64 in either alphabet."""
    if isinstance(value, list):
        return [spelled_alike(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key.replace("_", "").lower(): spelled_alike(item) for key, item in value.items()}


words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=20)
objects = st.dictionaries(words, words | st.integers(-99, 99) | st.lists(st.booleans()), max_size=3)


def our_reply(core, server, provider):
    *_, final = core.send_request_stream(asking(), config(server, provider))
    metadata = final["messages"]["metadata"]
    calls = [each["function"] for each in metadata.get("tool_calls", ())]
    calls = [(each["name"], json.loads(each["arguments"])) for each in calls]
    return final["messages"]["content"], metadata.get("reasoning", ""), calls


@pytest.mark.heavy
@settings(max_examples=25)
@given(thought=words, text=words, inputs=st.lists(objects, max_size=3), size=st.integers(1, 9))
def test_anthropics_client_reads_a_stream_as_we_do(core, server, thought, text, inputs, size):
    message = anthropic_message(
        {"type": "thinking", "thinking": thought, "signature": "c2ln"},
        {"type": "text", "text": text},
        *(
            {"type": "tool_use", "id": f"t{n}", "name": "f", "input": i}
            for n, i in enumerate(inputs)
        ),
    )
    events = anthropic_events(message, size)
    server.otherwise = Raw(
        [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events]
    )
    with (
        anthropic.Anthropic(api_key="k", base_url=server.url) as client,
        client.messages.stream(model="m", max_tokens=9, messages=[]) as stream,
    ):
        thinking, said, *uses = stream.get_final_message().content
    theirs = said.text, thinking.thinking, [(use.name, use.input) for use in uses]
    assert our_reply(core, server, "anthropic") == theirs


@pytest.mark.heavy
@settings(max_examples=25)
@given(thought=words, texts=st.lists(words, max_size=3), inputs=st.lists(objects, max_size=3))
def test_googles_client_reads_a_stream_as_we_do(core, server, thought, texts, inputs):
    parts = [{"text": thought, "thought": True}, *({"text": text} for text in texts)]
    parts += [{"functionCall": {"name": "f", "args": each}} for each in inputs]
    last = gemini_reply({"text": "", "thoughtSignature": "c2ln"})
    server.otherwise = sse(*(gemini_reply(part, finish=None) for part in parts), last)
    with gemini_client(server) as client:
        chunks = client.models.generate_content_stream(model="m", contents="Hello")
        read = [part for chunk in chunks for part in chunk.parts]
    assert our_reply(core, server, "gemini") == (
        "".join(part.text or "" for part in read if not part.thought),
        "".join(part.text for part in read if part.thought),
        [(p.function_call.name, p.function_call.args) for p in read if p.function_call],
    )
