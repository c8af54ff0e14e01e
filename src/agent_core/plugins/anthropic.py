"""Anthropic's Messages wire. Thinking blocks go back unaltered and in their order."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar

import orjson

from agent_core import numbers
from agent_core.calls import tool_calls
from agent_core.errors import ProviderError
from agent_core.plugins.portable import (
    CallIds,
    inline_data,
    part_url,
    parts,
    replayable_arguments,
    wire_name,
)
from agent_core.plugins.wire import (
    Decoder,
    WireProvider,
    declaration,
    functions,
    tool_choice,
    usage,
)
from agent_core.types import Json, as_text

DEFAULT_MAX_TOKENS = 4096
_FINISH = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


class MessagesDecoder(Decoder):
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._counts: Json = {}

    def read(self, chunk: Json) -> tuple[str, str]:
        match chunk.get("type"):
            case "content_block_delta":
                return self._extend(chunk["index"], chunk["delta"])
            case "content_block_start":
                block = self._blocks[chunk["index"]] = dict(chunk["content_block"])
                return block.get("text") or "", block.get("thinking") or ""
            case "message_start":  # it may already hold whole blocks, ahead of the numbered ones
                content = chunk["message"].get("content") or []
                self._blocks = dict(enumerate(content, start=-len(content)))
                self._note(chunk["message"].get("usage"), chunk["message"].get("stop_reason"))
            case "message_delta":
                self._note(chunk.get("usage"), chunk["delta"].get("stop_reason"))
            case "message_stop":
                self.finish_reason = self.finish_reason or "stop"
        return "", ""

    def read_whole(self, body: Json) -> None:
        if not isinstance(body.get("content"), list):
            raise ProviderError(f"The reply holds no message. Its keys: {', '.join(body)}.")
        self._blocks = dict(enumerate(body["content"]))
        self._note(body.get("usage"), body.get("stop_reason") or "end_turn")

    def native(self) -> list[Json]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = text  # left as text if it is broken, so that it is never run
                with suppress(orjson.JSONDecodeError):
                    block["input"] = numbers.loads(text, str)
        return [{"role": "assistant", "content": list(blocks.values())}]

    def _extend(self, index: int, delta: Json) -> tuple[str, str]:
        # Some compatible servers send a block's deltas without announcing it.
        block = self._blocks.setdefault(
            index, {"type": "thinking" if "thinking" in delta else "text"}
        )
        for field, piece in delta.items():
            if field == "citation":
                block["citations"] = [*(block.get("citations") or ()), piece]
            elif field != "type" and isinstance(piece, str):
                self._pieces.setdefault((index, field), []).append(piece)
        return delta.get("text") or "", delta.get("thinking") or ""

    def _note(self, counts: Json | None, stop_reason: str | None) -> None:
        if stop_reason:
            self.finish_reason = _FINISH.get(stop_reason, "stop")
        self._counts |= {name: n for name, n in (counts or {}).items() if n is not None}
        cached, fresh = (
            self._counts.get("cache_read_input_tokens"),
            self._counts.get("input_tokens"),
        )
        if fresh is not None:  # the other wires count cached tokens as input
            fresh += (cached or 0) + self._counts.get("cache_creation_input_tokens", 0)
        self.usage = usage(fresh, self._counts.get("output_tokens"), cached)


class AnthropicProvider(WireProvider):
    name: ClassVar[str] = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    default_url = "https://api.anthropic.com"
    decoder = MessagesDecoder
    fixed_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    sampling: ClassVar[Mapping[str, str]] = {
        key: key for key in ("temperature", "top_p", "top_k", "max_tokens")
    }

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        ids = CallIds(r"[A-Za-z0-9_-]{1,64}")
        system: list[Json] = []
        turns: list[Json] = []
        for message in messages:
            if message["role"] == "system":
                system.append({"role": "system", "content": message["content"]})
                continue
            if message["role"] == "assistant":
                role, blocks = "assistant", self._assistant(message, ids, state)
            elif message["role"] == "tool":
                role, blocks = "user", [_result(message, ids)]
            else:
                role, blocks = "user", [_block(part) for part in parts(message)]
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
                turns[-1]["content"].sort(key=lambda block: block["type"] != "tool_result")
            elif blocks:
                turns.append({"role": role, "content": blocks})
        return system + turns

    def _assistant(self, message: Json, ids: CallIds, state: Json) -> list[Json]:
        calls = [
            {
                "type": "tool_use",
                "id": ids.of_call(call),
                "name": wire_name(call["function"]["name"]),
                "input": replayable_arguments(call),
            }
            for call in tool_calls(message)
        ]
        text = [part for part in parts(message) if part["type"] == "text"]
        return self._replay(message, state, calls, _is_call) or [*text, *calls]

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        blocks = [block for message in native for block in message["content"]]
        # Refused if sent back: empty text, and thinking that was cut off before its signature.
        sound = [
            block
            for block in blocks
            if block.get("text", "x").strip()
            and (block["type"] != "thinking" or block.get("signature"))
        ]
        return self._reply(
            state,
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [(b.get("id", ""), b["name"], as_text(b.get("input"))) for b in blocks if _is_call(b)],
            "".join(block.get("thinking") or "" for block in blocks),
            sound if any(block["type"] not in ("text", "tool_use") for block in sound) else None,
        )

    def _auth(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def _options(self, state: Json) -> Json:
        config = state["config"]
        options = {"model": config["model"], "max_tokens": DEFAULT_MAX_TOKENS}
        options |= self._sampling(config)
        if "temperature" in options and not config["model"].startswith("claude-3"):
            options.pop("top_p", None)  # later models refuse the two together
        tools = [declaration(function, "input_schema") for function in functions(config)]
        mode, forced = tool_choice(config)
        if tools and mode:
            named = {"type": "tool", "name": forced}
            options["tool_choice"] = named if forced else {"type": mode.replace("required", "any")}
        if state.get("web_search"):
            tools.append({"type": "web_search_20250305", "name": "web_search"})
        if tools:
            options["tools"] = tools
        if schema := config.get("response_schema"):
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return options

    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        body = {**state["request"], "stream": stream}
        body["messages"] = [message for message in native if message["role"] != "system"]
        if system := "\n\n".join(m["content"] for m in native if m["role"] == "system"):
            body["system"] = system
        return f"{state['url']}/v1/messages", body


def _is_call(block: Json) -> bool:
    return block.get("type") == "tool_use"


def _result(message: Json, ids: CallIds) -> Json:
    result: Json = {"type": "tool_result", "tool_use_id": ids.of_result(message)[0]}
    if blocks := [_block(part) for part in parts(message)]:
        result["content"] = blocks
        if (message.get("metadata") or {}).get("is_error"):
            result["is_error"] = True
    return result


def _block(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    source = {"type": "url", "url": part_url(part)}
    if inline := inline_data(source["url"]):
        media_type, data = inline
        source = {"type": "base64", "media_type": media_type, "data": data}
        if media_type.startswith("text/"):
            text = base64.b64decode(data).decode(errors="replace")
            source = {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "image" if part["type"] == "image_url" else "document", "source": source}
