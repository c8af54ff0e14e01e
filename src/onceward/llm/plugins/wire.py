"""The base of the shipped providers: endpoint and key, the HTTP exchange, and the core reply.

A "wire" is one vendor's HTTP format for requests and replies. A provider only translates: it builds
the request body, and has a `Decoder` for the reply. Retries happen in the pipeline.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AbstractContextManager, aclosing
from functools import lru_cache
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlsplit

from onceward._base.json_values import Json
from onceward._base.memo import Memo, any_has
from onceward._base.sse import EventDecoder
from onceward.llm import transport
from onceward.llm.calls import tool_call
from onceward.llm.defaults import Step
from onceward.llm.errors import ConfigError
from onceward.llm.plugins.decoder import Decoder
from onceward.llm.plugins.portable import own_name, wire_name
from onceward.llm.profiles import profile_of

T = TypeVar("T")


class WireProvider(ABC):
    """The base class of providers that exchange JSON over HTTP.

    Every such provider reads these config keys: `model` (required), `api_key`, `base_url`,
    `timeout` in seconds, `tools`, `tool_choice`, `response_schema`, `profile`, `headers`,
    `extra_body`, and the sampling settings that its API supports. If `config["base_url"]` names a
    host other than the vendor's, the key in the vendor's environment variable is not sent there.

    After `initialize_request`, `state["request"]` is the request body without its messages, and
    `state["headers"]` holds the headers. Extensions and features may edit both.
    """

    name: ClassVar[str]
    version: ClassVar[str] = "1.0.0"
    vendor: ClassVar[str]
    """The provider's name in OpenTelemetry's GenAI conventions."""
    uses_profiles: ClassVar[bool] = True
    """Whether requests are adjusted to the model's profile. See `onceward.llm.profiles`."""
    key_variable: ClassVar[str]
    """The environment variable that is read when the config has no `api_key`."""
    url_variable: ClassVar[str]
    """The environment variable that is read when the config has no `base_url`."""
    default_url: ClassVar[str | None]
    variables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Further config keys, each with the environment variables that can supply its value."""
    decoder: ClassVar[type[Decoder]]
    framing: ClassVar[Callable[[], transport.Framing]] = EventDecoder
    fixed_headers: ClassVar[Mapping[str, str]] = {}
    sampling: ClassVar[Mapping[str, str]]
    """The sampling settings that the API supports, from config key to name in the request."""

    def _auth(self, key: str) -> dict[str, str]:
        """Return the headers that send `key`."""
        return {"authorization": f"Bearer {key}"}

    @abstractmethod
    def _options(self, state: Json) -> Json:
        """Return the request body without its messages."""

    @abstractmethod
    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        """Return the URL and the complete request body."""

    def get_config_schema(self) -> Json:
        """Return the provider's config keys, each with its type and whether it is required."""
        return {
            "model": {"type": "string", "required": True},
            "api_key": {"type": "string", "secret": True},
            "base_url": {"type": "string"},
            "timeout": {"type": "number", "default": 60},
            **{key: {"type": "number"} for key in self.sampling},
        }

    def get_ui_elements(self, config: Mapping[str, Any]) -> list[Json]:
        """Return a form field for each key in the config schema."""
        kinds = {"string": "text", "number": "number"}
        return [
            {
                "type": "password" if rule.get("secret") else kinds[rule["type"]],
                "key": key,
                "label": key.replace("_", " ").capitalize(),
                "required": rule.get("required", False),
            }
            for key, rule in self.get_config_schema().items()
        ]

    def init(self, config: Json) -> Json:
        """Resolve the endpoint and the model's profile, and return the attempt's initial state.

        Raises:
            ConfigError: The base URL is missing or malformed, or `profile` is invalid.
        """
        url = config.get("base_url") or os.environ.get(self.url_variable) or self.own_url(config)
        if not url:
            raise ConfigError(f"{self.name} needs config['base_url'] or {self.url_variable}.")
        url = str(url).strip().rstrip("/")
        host, port = _address(url)
        where = {"url": url, "host": host, "port": port}
        return {"config": config, "profile": profile_of(config), "reply": self.decoder(), **where}

    def own_url(self, config: Json) -> str | None:
        """Return the vendor's base URL, which is used unless another is configured."""
        return self.default_url

    def initialize_request(self, native: list[Json], state: Json) -> tuple[list[Json], Json]:
        """Put the headers and the request body into `state`, and return `native` and `state`.

        Raises:
            ConfigError: A required key is missing, or the key, the timeout, `tools` or
                `tool_choice` is invalid.
        """
        config = state["config"]
        if not isinstance(config["timeout"], int | float) or config["timeout"] <= 0:
            raise ConfigError(
                f"config['timeout'] must be a number of seconds above 0, not {config['timeout']!r}."
            )
        key = self._key(state)
        state["headers"] = {
            "content-type": "application/json",
            **self.fixed_headers,
            **(self._auth(key) if key else {}),
            **{name.lower(): value for name, value in (config.get("headers") or {}).items()},
        }
        state["request"] = self._options(state)
        return native, state

    async def call_api_async(self, native: list[Json], state: Json) -> Step:
        """Make a request without streaming. The reply stays in `state` until `finalize`.

        Raises:
            ProviderError: The request failed.
        """
        async with aclosing(self._exchange(native, state, stream=False)) as chunks:
            async for chunk in chunks:
                self.process_chunk(chunk, native, state)
        return [], [], native, state

    def stream_api_async(self, native: list[Json], state: Json) -> AsyncGenerator[Any, None]:
        """Return a generator that makes a streaming request and yields the provider's events."""
        return self._exchange(native, state, stream=True)

    def process_chunk(self, chunk: Any, native: list[Json], state: Json) -> Step:
        """Decode one event, and return any new text or reasoning as a partial message."""
        if isinstance(chunk, transport.WholeReply):
            state["reply"].read_whole(chunk)
            return [], [], native, state
        text, reasoning = state["reply"].read(chunk)
        if not text and not reasoning:
            return [], [], native, state
        partial: Json = {"role": "assistant", "content": text}
        if reasoning:
            partial["metadata"] = {"reasoning": reasoning}
        return [partial], [], native, state

    def finalize(self, native: list[Json], state: Json) -> tuple[list[Json], list[Json], Json]:
        """Return the complete reply, the native messages with that reply added, and the state.

        Raises:
            ProviderError: The stream ended before the reply was complete.
        """
        if state["reply"].finish_reason is None:
            raise transport.cut_short()
        finals = state["reply"].native()
        return finals, [*native, *finals], state

    def needs_key(self, url: str) -> bool:
        """Return whether `url` is the vendor's own endpoint. Other hosts may not need a key."""
        return self._is_vendor(_address(url.strip())[0])

    def _key(self, state: Json) -> str:
        config = state["config"]
        key = config.get("api_key")
        # Never send the key from the environment to another host that `base_url` names.
        is_for_vendor = not config.get("base_url") or self._is_vendor(state["host"])
        if not key and is_for_vendor and config.get("reads_key_variable", True):
            key = os.environ.get(self.key_variable)
        key = str(key or "").strip()
        if not key and not config.get("headers") and self.needs_key(state["url"]):
            raise ConfigError(
                f"{self.name} needs a key. Set {self.key_variable}, or config['api_key']."
            )
        if not all(each.isascii() and each.isprintable() for each in self._auth(key).values()):
            raise ConfigError(f"The api_key for {self.name} holds a character that no key has.")
        return key

    def _is_vendor(self, host: str) -> bool:
        return host == _address(self.default_url)[0]

    def _exchange(self, native: list[Json], state: Json, stream: bool) -> AsyncGenerator[Any, None]:
        config = state["config"]
        url, body = self._request(native, state, stream)
        body = _merged(body, config.get("extra_body") or {})
        how = config["timeout"], stream, self._authorizer(state), type(self).framing
        return transport.exchange(transport.WireRequest(url, state["headers"], body, *how))

    def _converting(
        self, messages: list[Json], state: Json, start: Callable[[], T]
    ) -> AbstractContextManager[tuple[list[Json], T]]:
        """Yield the messages that are still to be converted, and the conversion so far.

        With a `Memo` in the config, that is only those which the last request did not have. Files
        are too large to keep there, so a conversation that has any is converted whole.
        """
        config = state["config"]
        basis = (
            type(self),
            state["url"],
            state["profile"],
            config["model"],
            config.get("drops_thinking"),
        )
        memo = None if any_has(messages, "multipart_content") else config.get("memo")
        return (memo or Memo()).resumed("wire", messages, start, basis)

    def _authorizer(self, state: Json) -> transport.Authorize | None:
        """Return a function that authenticates each request, if a fixed header is not enough."""
        return None

    def _sampling(self, config: Json) -> Json:
        known = self.sampling.items()
        return {sent: config[key] for key, sent in known if config.get(key) is not None}

    def _provider_tag(self, state: Json) -> str:
        """Return the tag that limits stored provider data to the endpoint that produced the data.

        The tag includes the host, because many hosts implement the same API.
        """
        return f"{self.name}@{state['host']}"

    def _provider_data(self, message: Json, state: Json) -> Any:
        """Return the data stored with an earlier reply, if this same endpoint produced it."""
        data = (message.get("metadata") or {}).get("provider_data")
        if not data or data.get("provider") != self._provider_tag(state):
            return None
        return data.get("data") if data.get("port", state["port"]) == state["port"] else None

    def _replay(
        self, message: Json, state: Json, calls: list[Json], is_call: Callable[[Json], bool]
    ) -> list[Json] | None:
        """Return an earlier reply as this provider wrote it, with its tool calls set from `calls`.

        Return None if nothing from this endpoint was stored, or if the number of calls differs.
        """
        stored = self._provider_data(message, state)
        if not stored or sum(map(is_call, stored)) != len(calls):
            return None
        fresh = iter(calls)
        return [item | next(fresh) if is_call(item) else item for item in stored]

    def _reply(
        self,
        state: Json,
        text: str,
        calls: list[tuple[str, str, str]],
        reasoning: str,
        stored: Any,
        **annotations: Any,
    ) -> list[Json]:
        """Return the reply in the core format. Each of `calls` is an id, a name and arguments.

        `stored` and `annotations` are kept in the reply's `provider_data`, for later requests to
        this provider.
        """
        decoder: Decoder = state["reply"]
        finish = decoder.finish_reason or "stop"
        metadata: Json = {"finish_reason": "tool_calls" if calls and finish == "stop" else finish}
        if calls:
            offered = functions(state["config"])
            void = {"incomplete": True} if decoder.voids_calls else {}
            metadata["tool_calls"] = [
                tool_call(call_id, own_name(name, offered), arguments) | void
                for call_id, name, arguments in calls
            ]
        if decoder.usage:
            metadata["usage"] = decoder.usage
        if reasoning:
            metadata["reasoning"] = reasoning
        if stored or annotations:
            source = {"provider": self._provider_tag(state), "port": state["port"]}
            metadata["provider_data"] = source | {"data": stored} | annotations
        return [{"role": "assistant", "content": text, "metadata": metadata}]


def functions(config: Json) -> list[Json]:
    """Return the `function` object of each tool in the config."""
    try:
        return [tool["function"] for tool in config.get("tools") or () if tool["function"]["name"]]
    except (KeyError, TypeError):
        raise ConfigError(
            "Each of config['tools'] must be {'type': 'function', 'function': {'name': ...}}."
        ) from None


def declaration(function: Json, schema_key: str) -> Json:
    """Return a function's declaration for a request, with its parameters under `schema_key`."""
    declared = {
        "name": wire_name(function["name"]),
        schema_key: function.get("parameters") or {"type": "object", "properties": {}},
    }
    if function.get("description"):
        declared["description"] = function["description"]
    return declared


def tool_choice(config: Json) -> tuple[str | None, str | None]:
    """Return the mode (`auto`, `none`, `required` or None) and the wire name of a forced tool."""
    match config.get("tool_choice"):
        case None | "auto" | "none" | "required" as mode:
            return mode, None
        case {"function": {"name": str(name)}} | str(name):
            return "required", wire_name(name)
        case other:
            raise ConfigError(
                "config['tool_choice'] must be 'auto', 'none', 'required', a tool's name or "
                f"{{'function': {{'name': ...}}}}, not {other!r}."
            )


@lru_cache(maxsize=256)
def _address(url: str | None) -> tuple[str, int | None]:
    try:
        parts = urlsplit(url or "")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ConfigError(f"The base URL must look like https://host/path, not {url!r}.")


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    merged = dict(body)
    for key, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if nested else value
    return merged
