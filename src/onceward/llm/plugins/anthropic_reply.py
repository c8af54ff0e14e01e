"""Decodes replies from Anthropic's Messages API."""

from contextlib import suppress

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json
from onceward.llm.errors import ProviderError
from onceward.llm.plugins.decoder import Decoder, usage

_FINISH = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "server_timeout": "length",
    "refusal": "content_filter",
}
_FINISH |= dict.fromkeys(("end_turn", "tool_use", "stop_sequence", "pause_turn"), "stop")


class MessagesDecoder(Decoder):
    """Assembles the content blocks of one reply, with its usage and finish reason."""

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
            case "message_start":  # may hold complete blocks that precede the indexed blocks
                content = chunk["message"].get("content") or []
                self._blocks = dict(enumerate(content, start=-len(content)))
                self._record_usage_and_stop(
                    chunk["message"].get("usage"), chunk["message"].get("stop_reason")
                )
            case "message_delta":
                self._record_usage_and_stop(chunk.get("usage"), chunk["delta"].get("stop_reason"))
            case "message_stop":
                self.finish_reason = self.finish_reason or "stop"
        return "", ""

    def read_whole(self, body: Json) -> None:
        if not isinstance(body.get("content"), list):
            raise ProviderError(f"The reply holds no message. Its keys: {', '.join(body)}.")
        self._blocks = dict(enumerate(body["content"]))
        self._record_usage_and_stop(body.get("usage"), body.get("stop_reason") or "end_turn")

    def native(self) -> list[Json]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = text  # broken JSON stays text, so that the call is never run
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

    def _record_usage_and_stop(self, counts: Json | None, stop_reason: str | None) -> None:
        self._counts |= {name: n for name, n in (counts or {}).items() if n is not None}
        fresh, cached, written = (
            self._counts.get(f"{kind}input_tokens")
            for kind in ("", "cache_read_", "cache_creation_")
        )
        if fresh is not None:  # count cached tokens as input, as the other APIs do
            fresh += (cached or 0) + (written or 0)
        self.usage = usage(fresh, self._counts.get("output_tokens"), cached, written)
        if stop_reason:
            self._finish(stop_reason)

    def _finish(self, reason: str) -> None:
        if reason == "schema_enforcement_failed":
            raise self.unusable(f"{reason}.")
        has_text = any(block["type"] == "text" for block in self._blocks.values())
        if reason == "model_context_window_exceeded" and not has_text:
            error = ProviderError("The context window left no room for a reply.", is_too_long=True)
            error.usage = self.usage
            raise error
        self.finish_reason = _FINISH.get(reason, "stop")
        self.voids_calls = reason not in _FINISH
