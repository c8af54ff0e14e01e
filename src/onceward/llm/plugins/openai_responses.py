"""The provider for OpenAI's Responses API.

Requests ask OpenAI not to store the response, so reasoning items are kept in the session and sent
back with later requests.
"""

from collections.abc import Mapping
from typing import ClassVar

from onceward._base.json_values import Json
from onceward.llm import transport
from onceward.llm.calls import tool_calls
from onceward.llm.errors import ProviderError
from onceward.llm.plugins.decoder import Decoder, usage
from onceward.llm.plugins.output_schemas import openai_format
from onceward.llm.plugins.portable import CallIds, part_url, parts, replayable_text, wire_name
from onceward.llm.plugins.wire import WireProvider, declaration, functions, tool_choice

_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_EVENTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesDecoder(Decoder):
    """Assembles the output items of one response, with its usage and finish reason."""

    def __init__(self) -> None:
        self._items: list[Json] = []

    def read(self, chunk: Json) -> tuple[str, str]:
        kind = chunk.get("type")
        if kind in _TEXT_EVENTS:
            return chunk["delta"], ""
        if kind in _REASONING_EVENTS:
            return "", chunk["delta"]
        if kind == "response.output_item.done":
            self._items.append(chunk["item"])
        elif kind in _LAST_EVENTS:
            self.read_whole(chunk["response"])
        return "", ""

    def read_whole(self, body: Json) -> None:
        if body.get("error"):
            raise transport.reported_error(body)
        status = body.get("status") or "completed"
        if status not in ("completed", "incomplete") or "output" not in body:
            raise ProviderError(f"The response holds no reply. Its status: {body.get('status')}.")
        if len(body["output"] or ()) > len(self._items):
            self._items = body["output"]
        if counts := body.get("usage"):
            details = counts.get("input_tokens_details") or {}
            cache = details.get("cached_tokens"), details.get("cache_write_tokens")
            self.usage = usage(counts.get("input_tokens"), counts.get("output_tokens"), *cache)
        reason = (body.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter" or _texts(self._items, "message", "content", "refusal"):
            self.finish_reason = "content_filter"
        else:
            self.finish_reason = "length" if status == "incomplete" else "stop"

    def native(self) -> list[Json]:
        return self._items or [{"type": "message", "role": "assistant", "content": []}]


class OpenAIResponsesProvider(WireProvider):
    """Calls OpenAI's Responses API. The provider's name is `openai_responses`.

    The key is `config["api_key"]` or `OPENAI_API_KEY`. To use another endpoint, set
    `config["base_url"]` or `OPENAI_BASE_URL`, including `/v1`. Requests set `store` to false, so
    each request sends the whole conversation. `WireProvider` lists the other config keys.
    """

    name: ClassVar[str] = "openai_responses"
    vendor = "openai"
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    default_url: ClassVar[str | None] = "https://api.openai.com/v1"
    decoder = ResponsesDecoder
    sampling: ClassVar[Mapping[str, str]] = {
        "temperature": "temperature",
        "top_p": "top_p",
        "max_tokens": "max_output_tokens",
    }

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        """Convert core messages to the input items of the Responses API."""

        def start() -> tuple[CallIds, list[Json]]:
            return CallIds(r".{1,64}"), []

        with self._converting(messages, state, start) as (new_messages, (ids, native)):
            for message in new_messages:
                content = message["content"]
                if message.get("multipart_content"):
                    content = [_input_part(part) for part in parts(message)]
                if message["role"] == "assistant":
                    native += self._assistant(message, ids, state)
                elif message["role"] == "tool":
                    call_id, _ = ids.of_result(message)
                    native.append(
                        {"type": "function_call_output", "call_id": call_id, "output": content}
                    )
                else:
                    native.append({"type": "message", "role": message["role"], "content": content})
        return list(native)

    def _assistant(self, message: Json, ids: CallIds, state: Json) -> list[Json]:
        calls = [
            {
                "type": "function_call",
                "call_id": ids.of_call(call),
                "name": wire_name(call["function"]["name"]),
                "arguments": replayable_text(call),
            }
            for call in tool_calls(message)
        ]
        if replay := self._replay(message, state, calls, _is_call):
            return replay
        text = {"type": "message", "role": "assistant", "content": message["content"]}
        return [text, *calls] if message["content"] else calls

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        """Convert the output items to one core message, and store the items to be sent back."""
        summary = _texts(native, "reasoning", "summary", "text")
        return self._reply(
            state,
            "".join(_texts(native, "message", "content", "text", "refusal")),
            [(c.get("call_id", ""), c["name"], c["arguments"]) for c in native if _is_call(c)],
            "\n\n".join(summary + _texts(native, "reasoning", "content", "text")),
            _items_to_store(native),
        )

    def _options(self, state: Json) -> Json:
        config = state["config"]
        options = {"model": config["model"], "store": False, **self._sampling(config)}
        # Functions are strict here unless told otherwise, which makes optional inputs required.
        tools = [
            {"type": "function", "strict": f.get("strict", False), **declaration(f, "parameters")}
            for f in functions(config)
        ]
        mode, forced = tool_choice(config)
        if tools and mode:
            options["tool_choice"] = {"type": "function", "name": forced} if forced else mode
        if state.get("web_search"):
            tools.append({"type": "web_search"})
        if tools:
            options["tools"] = tools
        if schema := config.get("response_schema"):
            options["text"] = {"format": {"type": "json_schema", **openai_format(schema)}}
        return options

    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        return self._url(state), {**state["request"], "input": native, "stream": stream}

    def _url(self, state: Json) -> str:
        return f"{state['url']}/responses"


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _texts(items: list[Json], kind: str, field: str, *keys: str) -> list[str]:
    pieces = [p for item in items if item.get("type") == kind for p in item.get(field) or ()]
    return [piece[key] for piece in pieces for key in keys if piece.get(key)]


def _items_to_store(items: list[Json]) -> list[Json] | None:
    """Return the items if they hold more than text and calls and can be sent back, or else None."""
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return None  # a bare id refers to server-side storage, which `store: false` turns off
    if items[-1].get("type") == "reasoning":
        return None  # the API rejects a reasoning item that no other item follows
    return items if reasoning or any(item.get("phase") for item in items) else None


def _input_part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    url = part_url(part)
    if part["type"] == "image_url":
        detail = part["image_url"].get("detail", "auto")
        return {"type": "input_image", "image_url": url, "detail": detail}
    if not url.startswith("data:"):
        return {"type": "input_file", "file_url": url}
    return {
        "type": "input_file",
        "file_data": url,
        "filename": part["file"].get("filename", "file"),
    }
