"""The provider for Anthropic's Messages API.

Thinking blocks are sent back unaltered and in their original order.
"""

import base64
from collections.abc import Mapping
from typing import ClassVar

import orjson

from onceward._base.json_values import Json, as_text
from onceward.llm.calls import tool_calls
from onceward.llm.plugins.anthropic_reply import MessagesDecoder
from onceward.llm.plugins.anthropic_thinking import BoundThinking
from onceward.llm.plugins.output_schemas import anthropic_schema
from onceward.llm.plugins.portable import (
    CallIds,
    inline_data,
    part_url,
    parts,
    replayable_arguments,
    wire_name,
)
from onceward.llm.plugins.wire import WireProvider, declaration, functions, tool_choice
from onceward.llm.profiles import REASONING_TOKENS

DEFAULT_MAX_TOKENS = 4096
CACHED = {"cache_control": {"type": "ephemeral"}}
_SMALLEST_CACHED_BYTES = 2048
"""The approximate size of the shortest prompt prefix that any model caches."""


class AnthropicProvider(WireProvider):
    """Calls Claude through Anthropic's Messages API. The provider's name is `anthropic`.

    The key is `config["api_key"]` or `ANTHROPIC_API_KEY`. To use another endpoint, set
    `config["base_url"]` or `ANTHROPIC_BASE_URL`, without a version path. Prompt caching is on.
    `max_tokens` defaults to 4096, plus room for thinking if the model reasons. `WireProvider` lists
    the other config keys.
    """

    name: ClassVar[str] = "anthropic"
    vendor = "anthropic"
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    needs_plain_input_names = True  # whatever the model is called
    default_url: ClassVar[str | None] = "https://api.anthropic.com"
    decoder = MessagesDecoder
    fixed_headers: ClassVar[Mapping[str, str]] = {"anthropic-version": "2023-06-01"}
    sampling: ClassVar[Mapping[str, str]] = {
        key: key for key in ("temperature", "top_p", "top_k", "max_tokens")
    }

    def init(self, config: Json) -> Json:
        return super().init(config) | {"thinking": BoundThinking()}

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        """Convert core messages to Anthropic's format, merging consecutive turns of one role."""

        def start() -> tuple[CallIds, BoundThinking, list[Json], list[Json]]:
            return CallIds(r"[A-Za-z0-9_-]{1,64}"), state["thinking"], [], []

        with self._converting(messages, state, start) as (new_messages, so_far):
            ids, state["thinking"], system, turns = so_far
            for message in new_messages:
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
        blocks = self._replay(message, state, calls, _is_call) or [*text, *calls]
        state["thinking"].note(blocks, (message.get("metadata") or {}).get("provider_data") or {})
        return blocks

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        """Convert the reply to one core message, and store the blocks that must be sent back."""
        blocks = [block for message in native for block in message["content"]]
        # The API rejects empty text blocks, and thinking that was cut off before its signature.
        replayable = [
            block
            for block in blocks
            if block.get("text", "x").strip()
            and (block["type"] != "thinking" or block.get("signature"))
        ]
        has_other_blocks = any(block["type"] not in ("text", "tool_use") for block in replayable)
        annotations: Json = (
            {"prefix": prefix} if has_other_blocks and (prefix := state["thinking"].prefix) else {}
        )
        if state["config"].get("drops_thinking"):
            annotations["restarts_thinking"] = True
        return self._reply(
            state,
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [(b.get("id", ""), b["name"], as_text(b.get("input"))) for b in blocks if _is_call(b)],
            "".join(block.get("thinking") or "" for block in blocks),
            replayable if has_other_blocks else None,
            **annotations,
        )

    def _auth(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}

    def _options(self, state: Json) -> Json:
        config = state["config"]
        cap = DEFAULT_MAX_TOKENS + REASONING_TOKENS * state["profile"].reasons
        options = {"model": config["model"], "max_tokens": cap}
        options |= self._sampling(config)
        if "temperature" in options and "claude-3" not in config["model"]:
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
            try:
                enforced = {"type": "json_schema", "schema": anthropic_schema(schema)}
                options["output_config"] = {"format": enforced}
            except ValueError:
                state["answer_rule"] = f"Answer with only JSON, in this schema: {as_text(schema)}"
        return options

    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        body = {**state["request"], "stream": stream}
        rules = [m["content"] for m in native if m["role"] == "system"] + [state.get("answer_rule")]
        if system := "\n\n".join(filter(None, rules)):
            body["system"] = system
        body["messages"] = [message for message in native if message["role"] != "system"]
        head, thinking = [system, body.get("tools")], state["thinking"]
        if state["config"].get("drops_thinking"):
            thinking.forget()
        if state["profile"].binds_thinking:
            body["messages"] = thinking.valid(head, body["messages"])
        if "cache_control" not in state["profile"].refuses:
            # A separate cache breakpoint after the tools and the system prompt lets all sessions
            # share that prefix.
            if system and len(orjson.dumps(head)) >= _SMALLEST_CACHED_BYTES:
                body["system"] = [{"type": "text", "text": system, **CACHED}]
            self._cache_conversation(body)
        return self._prepare_url(body, state), body

    def _cache_conversation(self, body: Json) -> None:
        body |= CACHED

    def _prepare_url(self, body: Json, state: Json) -> str:
        """Return the request's URL. A subclass may edit `body`, to move fields into the URL."""
        return f"{state['url']}/v1/messages"


class HostedAnthropicProvider(AnthropicProvider):
    """The base for Claude on clouds that take the model in the URL and the version in the body."""

    fixed_headers: ClassVar[Mapping[str, str]] = {}

    def _cache_conversation(self, body: Json) -> None:
        """Put `cache_control` on the last block, as not every cloud accepts it at the top level."""
        match body["messages"]:
            case [*earlier, {"role": "user", "content": [*blocks, last]}]:
                body["messages"] = [*earlier, {"role": "user", "content": [*blocks, last | CACHED]}]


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
