"""Decodes chat completions, allowing for the quirks of the many OpenAI-compatible servers."""

from dataclasses import dataclass, field

import orjson

from onceward._base.json_values import Json, as_text
from onceward.llm import transport
from onceward.llm.calls import tool_call
from onceward.llm.errors import ProviderError
from onceward.llm.plugins.decoder import Decoder, usage

REASONING_FIELDS = ("reasoning_content", "reasoning")
_FINISH = {"length": "length", "model_length": "length", "content_filter": "content_filter"}


@dataclass(slots=True)
class _Call:
    """A tool call that is being assembled from streamed pieces."""

    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extras: Json = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        try:
            return isinstance(orjson.loads(self.arguments), dict)
        except orjson.JSONDecodeError:
            return False


class ChatDecoder(Decoder):
    """Assembles the text, reasoning and tool calls of a chat completion's first choice."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._refused = False

    def read(self, chunk: Json) -> tuple[str, str]:
        if chunk is transport.DONE:
            self._finish(self.finish_reason or "stop")
        choice = self._choice(chunk)
        delta = choice.get("delta")
        if not delta:
            return "", ""
        for piece in delta.get("tool_calls") or ():
            self._extend(self._call_for(piece), piece)
        return self._content(delta)

    def read_whole(self, body: Json) -> None:
        message = self._choice(body).get("message")
        if message is None:
            raise ProviderError(f"The reply holds no message. Its keys: {', '.join(body)}.")
        for piece in message.get("tool_calls") or ():
            self._extend(self._new_call(None), piece)
        self._content(message)
        self._finish(self.finish_reason or "stop")

    def native(self) -> list[Json]:
        message: Json = {"role": "assistant", "content": "".join(self._text)}
        message |= {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            message["reasoning_details"] = self._details
        if self._calls:
            message["tool_calls"] = [
                tool_call(call.id, call.name, call.arguments) | call.extras for call in self._calls
            ]
        return [message]

    def _choice(self, chunk: Json) -> Json:
        """Note a chunk's usage and finish reason, and return its first choice."""
        if counts := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            details = counts.get("prompt_tokens_details") or {}
            cached = details.get("cached_tokens", counts.get("prompt_cache_hit_tokens"))
            cache = cached, details.get("cache_write_tokens")
            self.usage = usage(counts.get("prompt_tokens"), counts.get("completion_tokens"), *cache)
        choices = chunk.get("choices")
        if not choices or choices[0].get("index"):
            return {}
        choice: Json = choices[0]
        reason = choice.get("finish_reason")
        if choice.get("error"):
            raise transport.reported_error(choice)
        if reason in ("error", "abort", "insufficient_system_resource"):
            raise ProviderError(f"The model stopped early: {reason}.", retryable=True)
        if reason and "malformed" in reason.lower():  # Gemini, on its OpenAI-style endpoint
            raise self.unusable(f"{reason}.")
        if reason:
            self._finish(_FINISH.get(reason, "stop"))
        return choice

    def _finish(self, reason: str) -> None:
        self.finish_reason = "content_filter" if self._refused else reason

    def _content(self, delta: Json) -> tuple[str, str]:
        text, reasoning = delta.get("content") or "", ""
        if isinstance(text, list):  # Mistral's reasoning models send typed blocks
            reasoning = "".join(t.get("text", "") for b in text for t in b.get("thinking") or ())
            text = "".join(block["text"] for block in text if block.get("type") == "text")
            if reasoning:
                self._reasoning.setdefault("thinking", []).append(reasoning)
        if refusal := delta.get("refusal"):
            text += refusal
            self._refused = True
        for name in REASONING_FIELDS:
            if piece := delta.get(name):
                self._reasoning.setdefault(name, []).append(piece)
                reasoning = piece
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        self._text.append(text)
        return text, reasoning

    def _add_detail(self, detail: Json) -> None:
        """Join the pieces of a signed reasoning block, which OpenRouter needs back whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if key and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            joined = (last.get(key) or "") + (detail.get(key) or "")
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(dict(detail))

    def _call_for(self, piece: Json) -> _Call:
        """Return the call that a streamed piece continues, or else a new call.

        Neither the index nor the id can be trusted alone: servers omit, repeat and renumber both.
        """
        index, call_id = piece.get("index"), piece.get("id")
        function = piece.get("function") or {}
        name, opens = function.get("name"), as_text(function.get("arguments")).lstrip()[:1] == "{"
        known = [call for call in self._calls if index is None or call.index == index]
        if not known:
            continues = self._calls and not (name or call_id or self._calls[-1].is_complete)
            return self._calls[-1] if continues else self._new_call(index)
        call = next((c for c in reversed(known) if call_id and c.id == call_id), known[-1])
        if name and call.name:
            name_in_pieces = index is not None and not call_id and not call.arguments
            other_name = name != call.name and not name_in_pieces
            other_id = call_id and call.id and call_id != call.id
            if other_name or (other_id and (call.is_complete or not call.arguments)):
                return self._new_call(index)
        if opens and call.is_complete:
            if call.arguments != "{}" or name:
                return self._new_call(index, name or call.name)
            call.arguments = ""  # an empty object was sent ahead of the real arguments
        return call

    def _new_call(self, index: int | None, name: str = "") -> _Call:
        self._calls.append(_Call(index, name=name))
        return self._calls[-1]

    def _extend(self, call: _Call, piece: Json) -> None:
        function = piece.get("function") or {}
        call.id = call.id or piece.get("id") or ""
        if (name := function.get("name")) and name != call.name:
            call.name += name
        call.arguments += as_text(function.get("arguments"))
        if piece.get("extra_content"):  # Gemini's signature, on its OpenAI-style endpoint
            call.extras["extra_content"] = piece["extra_content"]
