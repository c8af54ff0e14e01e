"""What the shipped providers share: endpoint and key, the exchange, and the reply's core form.

A wire only translates. It builds the request body, and has a `Decoder` for the reply.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import urlsplit

from onceward._base.json_values import Json
from onceward._base.sse import EventDecoder
from onceward.llm import transport
from onceward.llm.calls import tool_call
from onceward.llm.defaults import Step
from onceward.llm.errors import ConfigError, ProviderError
from onceward.llm.plugins.portable import own_name, wire_name
from onceward.llm.profiles import profile_of


class Decoder(ABC):
    """Assembles one reply in the wire's own form, from a stream or from a whole document."""

    finish_reason: str | None = None
    """In core terms. None until the provider says that the reply is over."""
    usage: Json | None = None
    voids_calls = False
    """The reply ended in a way that we do not know, so none of its calls may run."""

    def unusable(self, reason: str, *, retryable: bool = True) -> ProviderError:
        """The error for a reply that the model wrote and the provider then disowned."""
        message = f"The model's reply is unusable: {reason}".strip()
        error = ProviderError(message, retryable=retryable, is_bad_output=True)
        error.usage = self.usage
        return error

    @abstractmethod
    def read(self, chunk: Json) -> tuple[str, str]:
        """Take one streamed event. Return the text and the reasoning that it adds."""

    @abstractmethod
    def read_whole(self, body: Json) -> None: ...

    @abstractmethod
    def native(self) -> list[Json]:
        """The reply as it would stand in the next request."""


class WireProvider(ABC):
    """A provider that speaks JSON over HTTP.

    After `initialize_request`, `state["request"]` is the body less its messages, and
    `state["headers"]` the headers. Extensions and features may edit both.
    """

    name: ClassVar[str]
    version: ClassVar[str] = "1.0.0"
    vendor: ClassVar[str]
    """Its name in OpenTelemetry's conventions."""
    uses_profiles: ClassVar[bool] = True
    key_variable: ClassVar[str]
    url_variable: ClassVar[str]
    default_url: ClassVar[str | None]
    variables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Further config keys, each with the environment variables that can give it."""
    decoder: ClassVar[type[Decoder]]
    framing: ClassVar[Callable[[], transport.Framing]] = EventDecoder
    fixed_headers: ClassVar[Mapping[str, str]] = {}
    sampling: ClassVar[Mapping[str, str]]
    """The config keys that this wire knows, each with its name in the request."""

    @abstractmethod
    def _auth(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def _options(self, state: Json) -> Json:
        """The request body, less its messages."""

    @abstractmethod
    def _request(self, native: list[Json], state: Json, stream: bool) -> tuple[str, Json]:
        """The URL and the whole body."""

    def get_config_schema(self) -> Json:
        return {
            "model": {"type": "string", "required": True},
            "api_key": {"type": "string", "secret": True},
            "base_url": {"type": "string"},
            "timeout": {"type": "number", "default": 60},
            **{key: {"type": "number"} for key in self.sampling},
        }

    def get_ui_elements(self, config: Mapping[str, Any]) -> list[Json]:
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
        url = config.get("base_url") or os.environ.get(self.url_variable) or self.own_url(config)
        if not url:
            raise ConfigError(f"{self.name} needs config['base_url'] or {self.url_variable}.")
        url = str(url).strip().rstrip("/")
        host, port = _address(url)
        where = {"url": url, "host": host, "port": port}
        return {"config": config, "profile": profile_of(config), "reply": self.decoder(), **where}

    def own_url(self, config: Json) -> str | None:
        """The vendor's address, for a config that names no other."""
        return self.default_url

    def initialize_request(self, native: list[Json], state: Json) -> tuple[list[Json], Json]:
        config = state["config"]
        if not isinstance(config["timeout"], int | float) or config["timeout"] <= 0:
            raise ConfigError(f"config['timeout'] must be seconds, not {config['timeout']!r}.")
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
        async with aclosing(self._exchange(native, state, stream=False)) as chunks:
            async for chunk in chunks:
                self.process_chunk(chunk, native, state)
        return [], [], native, state

    def stream_api_async(self, native: list[Json], state: Json) -> AsyncGenerator[Any, None]:
        return self._exchange(native, state, stream=True)

    def process_chunk(self, chunk: Any, native: list[Json], state: Json) -> Step:
        if isinstance(chunk, transport.Whole):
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
        if state["reply"].finish_reason is None:
            raise transport.cut_short()
        finals = state["reply"].native()
        return finals, [*native, *finals], state

    def needs_key(self, url: str) -> bool:
        """Whether this is the vendor's own endpoint. Another host may well want no key."""
        return self._is_vendor(_address(url.strip())[0])

    def _key(self, state: Json) -> str:
        config = state["config"]
        key = config.get("api_key")
        # The vendor's variable is for the vendor's endpoint, not for any host a config names.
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

    def _authorizer(self, state: Json) -> transport.Authorize | None:
        """For an endpoint whose credentials are more than a key."""
        return None

    def _sampling(self, config: Json) -> Json:
        known = self.sampling.items()
        return {sent: config[key] for key, sent in known if config.get(key) is not None}

    def _tag(self, state: Json) -> str:
        """Who may be sent what was attached to a reply. Many hosts speak each wire."""
        return f"{self.name}@{state['host']}"

    def _carried(self, message: Json, state: Json) -> Any:
        """What this same provider attached to an earlier reply, if anything."""
        data = (message.get("metadata") or {}).get("provider_data")
        if not data or data.get("provider") != self._tag(state):
            return None
        return data.get("data") if data.get("port", state["port"]) == state["port"] else None

    def _replay(
        self, message: Json, state: Json, calls: list[Json], is_call: Callable[[Json], bool]
    ) -> list[Json] | None:
        """An earlier reply as this provider wrote it, with its `calls` fit to be sent back."""
        carried = self._carried(message, state)
        if not carried or sum(map(is_call, carried)) != len(calls):
            return None
        fresh = iter(calls)
        return [item | next(fresh) if is_call(item) else item for item in carried]

    def _reply(
        self,
        state: Json,
        text: str,
        calls: list[tuple[str, str, str]],
        reasoning: str,
        carried: Any,
        **marks: Any,
    ) -> list[Json]:
        """The reply in core form. Each call is its id, name and arguments.

        `carried` and `marks` are stored with the reply, for later requests to this provider.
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
        if carried or marks:
            source = {"provider": self._tag(state), "port": state["port"]}
            metadata["provider_data"] = source | {"data": carried} | marks
        return [{"role": "assistant", "content": text, "metadata": metadata}]


def functions(config: Json) -> list[Json]:
    """The `function` of each tool that the config offers."""
    try:
        return [tool["function"] for tool in config.get("tools") or () if tool["function"]["name"]]
    except (KeyError, TypeError):
        raise ConfigError(
            "Each of config['tools'] must be {'type': 'function', 'function': {'name': ...}}."
        ) from None


def declaration(function: Json, schema_key: str) -> Json:
    """A function as a wire declares it, with its parameters under `schema_key`."""
    declared = {
        "name": wire_name(function["name"]),
        schema_key: function.get("parameters") or {"type": "object", "properties": {}},
    }
    if function.get("description"):
        declared["description"] = function["description"]
    return declared


def tool_choice(config: Json) -> tuple[str | None, str | None]:
    """The mode (`auto`, `none` or `required`), and the wire name of a tool that must be called."""
    match config.get("tool_choice"):
        case None | "auto" | "none" | "required" as mode:
            return mode, None
        case {"function": {"name": str(name)}} | str(name):
            return "required", wire_name(name)
        case other:
            raise ConfigError(f"config['tool_choice'] cannot be {other!r}.")


def usage(
    input_tokens: int | None, output_tokens: int | None, cached: int | None, written: int | None = 0
) -> Json | None:
    """Token counts in core form. What the provider did not say is absent, not zero.

    Tokens that were read from the prompt cache, or written to it, are part of the input.
    """
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_tokens": cached}
    counts["cache_write_tokens"] = written or None
    return {name: count for name, count in counts.items() if count is not None} or None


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
