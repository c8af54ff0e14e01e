"""The provider for Google's Gemini API.

A thought signature is sent back on the same part that it arrived on.
"""

import mimetypes
from collections.abc import Mapping
from typing import ClassVar
from urllib.parse import quote

from onceward._base.json_values import Json, as_text
from onceward.llm.calls import tool_calls
from onceward.llm.errors import ProviderError
from onceward.llm.plugins.decoder import Decoder, usage
from onceward.llm.plugins.portable import (
    CallIds,
    inline_data,
    part_url,
    parts,
    replayable_arguments,
    wire_name,
)
from onceward.llm.plugins.wire import WireProvider, declaration, functions, tool_choice

_UNSIGNED = "skip_thought_signature_validator"
"""Google's placeholder for the signature of a tool call that another model made."""

_FILTER_REASONS = (
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "LANGUAGE",
    "ARMOR",
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
)
_FAILURE_REASONS = {  # each with whether a retry may help
    "MALFORMED_FUNCTION_CALL": True,
    "MALFORMED_RESPONSE": True,
    "UNEXPECTED_TOOL_CALL": True,
    "TOO_MANY_TOOL_CALLS": False,
    "MISSING_THOUGHT_SIGNATURE": False,
}


class GeminiDecoder(Decoder):
    """Assembles the parts of a reply's first candidate, with its usage and finish reason."""

    def __init__(self) -> None:
        self._parts: list[Json] = []

    def read(self, chunk: Json) -> tuple[str, str]:
        counts = chunk.get("usageMetadata") or {}
        if "promptTokenCount" in counts:
            output = counts.get("candidatesTokenCount", 0) + counts.get("thoughtsTokenCount", 0)
            cached = counts.get("cachedContentTokenCount")
            self.usage = usage(counts["promptTokenCount"], output, cached)
        if (chunk.get("promptFeedback") or {}).get("blockReason"):
            self.finish_reason = "content_filter"
        candidate = (chunk.get("candidates") or [{}])[0]
        if reason := candidate.get("finishReason"):
            self._finish(reason, candidate.get("finishMessage", ""))
        new = (candidate.get("content") or {}).get("parts") or []
        for part in new:
            self._add(part)
        return _text(new, thought=False), _text(new, thought=True)

    def read_whole(self, body: Json) -> None:
        self.read(body)
        if not self.finish_reason and not body.get("candidates"):
            raise ProviderError(f"The reply holds no candidate. Its keys: {', '.join(body)}.")
        self.finish_reason = self.finish_reason or "stop"

    def native(self) -> list[Json]:
        return [{"role": "model", "parts": self._parts}]

    def _add(self, part: Json) -> None:
        """Add a part, joining streamed text. A signed part stays separate to keep it valid."""
        last = self._parts[-1] if self._parts else {}
        if (
            _is_bare_text(part)
            and _is_bare_text(last)
            and last.get("thought") == part.get("thought")
        ):
            last["text"] += part["text"]
        elif part.get("text") or not _is_bare_text(part):
            self._parts.append(dict(part))

    def _finish(self, reason: str, detail: str) -> None:
        if reason in _FAILURE_REASONS:
            raise self.unusable(f"{reason}. {detail[:500]}", retryable=_FAILURE_REASONS[reason])
        if reason.endswith(_FILTER_REASONS):
            self.finish_reason = "content_filter"
        elif reason in ("MAX_TOKENS", "CONTINUATION"):
            self.finish_reason = "length"
        else:
            self.finish_reason = "stop"
            self.voids_calls = reason not in ("STOP", "FINISH_REASON_UNSPECIFIED")


class GeminiProvider(WireProvider):
    """Calls Gemini through Google's Gemini API. The provider's name is `gemini`.

    The key is `config["api_key"]` or `GEMINI_API_KEY`. To use another endpoint, set
    `config["base_url"]` or `GOOGLE_GEMINI_BASE_URL`, without a version path. `WireProvider` lists
    the other config keys.
    """

    name: ClassVar[str] = "gemini"
    vendor = "gcp.gemini"
    key_variable = "GEMINI_API_KEY"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    default_url: ClassVar[str | None] = "https://generativelanguage.googleapis.com"
    decoder = GeminiDecoder
    sampling: ClassVar[Mapping[str, str]] = {
        "temperature": "temperature",
        "top_p": "topP",
        "top_k": "topK",
        "max_tokens": "maxOutputTokens",
        "frequency_penalty": "frequencyPenalty",
        "presence_penalty": "presencePenalty",
    }

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        """Convert core messages to Gemini's format, keeping tool results in turns of their own."""

        def start() -> tuple[CallIds, set[str], list[Json], list[Json]]:
            return CallIds(r".+"), set(), [], []

        with self._converting(messages, state, start) as (new_messages, so_far):
            # `echoed` has the call ids that Gemini itself gave, and so expects back.
            ids, echoed, system, turns = so_far
            for message in new_messages:
                if message["role"] == "system":
                    system.append({"role": "system", "parts": [{"text": message["content"]}]})
                    continue
                if message["role"] == "assistant":
                    role, new = "model", self._assistant(message, ids, echoed, state)
                elif message["role"] == "tool":
                    role, new = "user", _result(message, ids, echoed)
                else:
                    role, new = "user", [_part(part) for part in parts(message)]
                last = turns[-1] if turns and turns[-1]["role"] == role else None
                if last and _is_result(last["parts"][0]) == (message["role"] == "tool"):
                    last["parts"] = sorted(
                        last["parts"] + new, key=lambda part: not _is_result(part)
                    )
                elif new:
                    turns.append({"role": role, "parts": new})
        return system + turns

    def _assistant(self, message: Json, ids: CallIds, echoed: set[str], state: Json) -> list[Json]:
        given = {
            p["functionCall"].get("id")
            for p in self._provider_data(message, state) or ()
            if _is_call(p)
        }
        calls: list[Json] = []
        for call in tool_calls(message):
            body = {"name": wire_name(call["function"]["name"]), "args": replayable_arguments(call)}
            if (call_id := ids.of_call(call)) in given:
                body["id"] = call_id
                echoed.add(call_id)
            calls.append({"functionCall": body})
        if replay := self._replay(message, state, calls, _is_call):
            return replay
        if calls and not state["config"]["model"].removeprefix("models/").startswith(
            ("gemini-1", "gemini-2")
        ):
            calls[0]["thoughtSignature"] = _UNSIGNED
        return [*map(_part, parts(message)), *calls]

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        """Convert the reply to one core message, and store any signatures and call ids with it."""
        all_parts = [part for message in native for part in message["parts"]]
        calls = [part["functionCall"] for part in all_parts if _is_call(part)]
        has_signatures_or_ids = any("thoughtSignature" in p for p in all_parts) or any(
            "id" in c for c in calls
        )
        return self._reply(
            state,
            _text(all_parts, thought=False),
            [(call.get("id", ""), call["name"], as_text(call.get("args"))) for call in calls],
            _text(all_parts, thought=True),
            all_parts if has_signatures_or_ids else None,
        )

    def _auth(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def _options(self, state: Json) -> Json:
        config = state["config"]
        options: Json = {}
        generation = self._sampling(config)
        if schema := config.get("response_schema"):
            generation |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        if generation:
            options["generationConfig"] = generation
        if declared := [declaration(f, "parametersJsonSchema") for f in functions(config)]:
            options["tools"] = [{"functionDeclarations": declared}]
            mode, forced = tool_choice(config)
            if mode:
                calling: Json = {"mode": mode.replace("required", "any").upper()}
                if forced:
                    calling["allowedFunctionNames"] = [forced]
                options["toolConfig"] = {"functionCallingConfig": calling}
        if state.get("web_search"):
            options.setdefault("tools", []).append({"googleSearch": {}})
        return options

    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        body = dict(state["request"])
        if system := [part for m in native if m["role"] == "system" for part in m["parts"]]:
            body["systemInstruction"] = {"parts": system}
        body["contents"] = [message for message in native if message["role"] != "system"]
        model = quote(state["config"]["model"].removeprefix("models/"), safe="")
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{self._models_url(state)}/{model}:{method}", body

    def _models_url(self, state: Json) -> str:
        return f"{state['url']}/v1beta/models"


def _is_call(part: Json) -> bool:
    return "functionCall" in part


def _is_result(part: Json) -> bool:
    return "functionResponse" in part


def _is_bare_text(part: Json) -> bool:
    return "text" in part and part.keys() <= {"text", "thought"}


def _text(among: list[Json], *, thought: bool) -> str:
    return "".join(part.get("text") or "" for part in among if bool(part.get("thought")) is thought)


def _result(message: Json, ids: CallIds, echoed: set[str]) -> list[Json]:
    call_id, name = ids.of_result(message)
    key = "error" if (message.get("metadata") or {}).get("is_error") else "output"
    response = {"name": wire_name(name), "response": {key: message["content"]}}
    if call_id in echoed:
        response["id"] = call_id
    return [{"functionResponse": response}, *map(_part, message.get("multipart_content") or ())]


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return {"text": part["text"]}
    url = part_url(part)
    if inline := inline_data(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    media_type, _ = mimetypes.guess_type(url.partition("?")[0])
    return {"fileData": {"fileUri": url} | ({"mimeType": media_type} if media_type else {})}
