"""The provider for OpenAI's Chat Completions API, which many other servers also implement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from onceward._base.json_values import Json
from onceward.llm.calls import tool_call
from onceward.llm.plugins.openai_chat_reply import REASONING_FIELDS, ChatDecoder
from onceward.llm.plugins.openai_responses import OpenAIResponsesProvider
from onceward.llm.plugins.output_schemas import openai_format
from onceward.llm.plugins.portable import CallIds, parts, replayable_text, wire_name
from onceward.llm.plugins.wire import WireProvider, declaration, functions, tool_choice

AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")


@dataclass
class _Chat:
    """A conversation, as far as it has been converted."""

    ids: CallIds
    native: list[Json] = field(default_factory=list)
    images: list[Json] = field(default_factory=list)
    """A tool message holds only text, so the images of the latest ones wait to follow them."""


class OpenAICompatibleProvider(WireProvider):
    """Calls OpenAI's Chat Completions API. The provider's name is `openai_compatible`.

    The provider also works with Ollama, vLLM, llama.cpp, OpenRouter, Groq and similar servers: set
    `config["base_url"]` or `OPENAI_BASE_URL` to the server's URL, including `/v1`. The key is
    `config["api_key"]` or `OPENAI_API_KEY`. `WireProvider` lists the other config keys.

    If the model needs the Responses API, the request is sent there instead, unless this class has
    been subclassed or registered with extensions.
    """

    name: ClassVar[str] = "openai_compatible"
    vendor = "openai"
    responses_provider: ClassVar[type] = OpenAIResponsesProvider
    """The provider for models that need the Responses API. A subclass must set this itself."""
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    default_url: ClassVar[str | None] = "https://api.openai.com/v1"
    decoder = ChatDecoder
    sampling: ClassVar[Mapping[str, str]] = {
        key: key
        for key in ("temperature", "top_p", "max_tokens", "frequency_penalty", "presence_penalty")
    }

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        """Convert core messages to chat messages, with call ids that the server accepts."""
        pattern = r"[A-Za-z0-9]{9}" if self._is_mistral(state) else r".{1,40}"
        with self._converting(messages, state, lambda: _Chat(CallIds(pattern))) as (new, chat):
            for message in new:
                self._add(message, chat, state)
        return chat.native + [{"role": "user", "content": list(chat.images)}] * bool(chat.images)

    def _add(self, message: Json, chat: _Chat, state: Json) -> None:
        role, native = message["role"], chat.native
        if role == "tool":
            call_id, _ = chat.ids.of_result(message)
            native.append({"role": role, "tool_call_id": call_id, "content": message["content"]})
            chat.images += message.get("multipart_content") or ()
            return
        if chat.images:
            native.append({"role": "user", "content": chat.images})
            chat.images = []
        if role == "assistant":
            native.append(self._assistant(message, chat.ids, state))
            return
        # Mistral rejects a user message that directly follows a tool message.
        if native and native[-1]["role"] == "tool" and self._is_mistral(state):
            native.append({"role": "assistant", "content": "OK"})
        content = parts(message) if message.get("multipart_content") else message["content"]
        native.append({"role": role, "content": content})

    def _assistant(self, message: Json, ids: CallIds, state: Json) -> Json:
        native = {"role": "assistant", "content": message["content"]}
        if state["profile"].needs_reasoning_content:
            native["reasoning_content"] = ""
        if not (metadata := message.get("metadata")):
            return native
        if calls := metadata.get("tool_calls"):
            native["content"] = message["content"] or None
            native["tool_calls"] = [
                tool_call(
                    ids.of_call(call), wire_name(call["function"]["name"]), replayable_text(call)
                )
                for call in calls
            ]
        if "provider_data" in metadata and (stored := self._provider_data(message, state)):
            native |= stored.get("fields", {})
            extras = stored.get("calls", ())
            for call, extra in zip(native.get("tool_calls", ()), extras, strict=False):
                call |= extra
        return native

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        """Convert the reply to core messages, and store any reasoning that must be sent back."""
        return [reply for message in native for reply in self._from_native(message, state)]

    def _from_native(self, message: Json, state: Json) -> list[Json]:
        calls = message.get("tool_calls") or []
        fields = {k: message[k] for k in (*REASONING_FIELDS, "reasoning_details") if k in message}
        extras = [{k: v for k, v in call.items() if k == "extra_content"} for call in calls]
        return self._reply(
            state,
            message.get("content") or "",
            [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in calls],
            next((message[k] for k in (*REASONING_FIELDS, "thinking") if k in message), ""),
            {"fields": fields, "calls": extras} if fields or any(extras) else None,
        )

    def _is_mistral(self, state: Json) -> bool:
        return self.vendor == "mistral_ai" or bool(state["host"].endswith(".mistral.ai"))

    def _wants_completion_tokens(self, host: str) -> bool:
        return host.endswith(("api.openai.com", *AZURE_DOMAINS))

    def _options(self, state: Json) -> Json:
        config = state["config"]
        options = {"model": config["model"], **self._sampling(config)}
        profile, host = state["profile"], state["host"]
        if "max_tokens" in options:
            usual = "max_completion_tokens" if self._wants_completion_tokens(host) else "max_tokens"
            options[profile.token_cap or usual] = options.pop("max_tokens")
        is_routed = self.vendor == "openrouter" or host == "openrouter.ai"
        if is_routed and "claude" in config["model"] and "cache_control" not in profile.refuses:
            options["cache_control"] = {"type": "ephemeral"}
        if offered := functions(config):
            options["tools"] = [
                {"type": "function", "function": function | declaration(function, "parameters")}
                for function in offered
            ]
            mode, forced = tool_choice(config)
            if mode:
                named = {"type": "function", "function": {"name": forced}}
                options["tool_choice"] = named if forced else mode
        if schema := config.get("response_schema"):
            options["response_format"] = {
                "type": "json_schema",
                "json_schema": openai_format(schema),
            }
        if state.get("web_search"):
            options["web_search_options"] = {}
        return options

    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        body = {**state["request"], "messages": native}
        if stream:
            body["stream"] = True
            # Mistral always sends usage, and rejects the option that asks for it.
            if not (self._is_mistral(state) or "stream_options" in state["profile"].refuses):
                body["stream_options"] = {"include_usage": True}
        return self._url(state), body

    def _url(self, state: Json) -> str:
        return f"{state['url']}/chat/completions"
