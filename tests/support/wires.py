"""The shipped providers, and a small reply in the form of each."""

import json

from agent_core import AgentCore, Message, Session
from onceward.llm import plugins
from tests.support.model_server import says, sse, whole

WIRES = ("openai_compatible", "azure_openai", "openai_responses", "anthropic", "gemini")


def shipped_core():
    core = AgentCore()
    for name in plugins.__all__:
        if name.endswith("Provider"):
            core.register_provider(getattr(plugins, name))
    return core


def config(server, provider="openai_compatible", **settings):
    base = {"provider": provider, "model": "m", "api_key": "sk-test-key", "base_url": server.url}
    return {**base, "max_retries": 0, **settings}


def asking(text="Hello"):
    return Session("s", [Message("user", text)])


def tool(name, **properties):
    parameters = {"type": "object", "properties": properties}
    function = {"name": name, "description": f"The {name} tool.", "parameters": parameters}
    return {"type": "function", "function": function}


def text_reply(provider, text):
    def reply(request):
        streamed = request.body.get("stream") or "alt=sse" in request.path
        if provider == "anthropic":
            body = anthropic_message({"type": "text", "text": text})
            return sse(*anthropic_events(body)) if streamed else whole(body)
        if provider == "gemini":
            body = gemini_reply({"text": text})
            return sse(body) if streamed else whole(body)
        if provider == "openai_responses":
            body = response(output_text(text))
            piece = {"type": "response.output_text.delta", "delta": text}
            done = {"type": "response.completed", "response": body}
            return sse(piece, done) if streamed else whole(body)
        return says(text)

    return reply


def anthropic_message(*blocks, stop="end_turn"):
    usage = {"input_tokens": 11, "output_tokens": 7}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    return {**head, "content": list(blocks), "stop_reason": stop, "usage": usage}


def anthropic_events(message, size=5):
    """The stream that Anthropic sends for a message."""

    def pieces(kind, field, text):
        return [{"type": kind, field: text[i : i + size]} for i in range(0, len(text), size)]

    usage = {**message["usage"], "output_tokens": 1}
    start = {**message, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(message["content"]):
        opening, deltas = block, []
        if block["type"] == "text":
            opening, deltas = {**block, "text": ""}, pieces("text_delta", "text", block["text"])
        elif block["type"] == "thinking":
            opening = {**block, "thinking": "", "signature": ""}
            deltas = pieces("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif "input" in block:
            text = block["input"]
            text = text if isinstance(text, str) else json.dumps(text) if text else ""
            opening = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": ""}]
            deltas += pieces("input_json_delta", "partial_json", text)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield {"type": "ping"}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": usage,
    }
    yield {"type": "message_stop"}


def gemini_reply(*parts, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}}
    if not finish:
        return {"candidates": [candidate]}
    usage = {"promptTokenCount": 11, "candidatesTokenCount": 7}
    return {"candidates": [{**candidate, "finishReason": finish}], "usageMetadata": usage}


def response(*items, status="completed", **fields):
    usage = {"input_tokens": 11, "output_tokens": 7}
    return {"status": status, "output": list(items), "usage": usage, "error": None, **fields}


def output_text(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    head = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {**head, "content": content}
