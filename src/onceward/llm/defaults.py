"""What a provider does for the hooks it leaves out."""

from collections.abc import Mapping
from typing import Any

from onceward._base.json_values import Json

Step = tuple[list[Json], list[Json], list[Json], Json]
"""What `call_api` and `process_chunk` return: partials, finals, native messages and state."""

IO_HOOKS = ("call_api", "call_api_async", "stream_api", "stream_api_async")
_OPTIONAL_HOOKS = (
    "init",
    "to_native_messages",
    "from_native_messages",
    "initialize_request",
    "process_chunk",
    "finalize",
)


class ProviderDefaultsAdapter:
    """A provider with every hook: its own where it has one, else the default below."""

    def __init__(self, provider: object) -> None:
        self.name = plugin_name(type(provider))
        self.call = _either_form(provider, "call_api")
        self.stream = _either_form(provider, "stream_api")
        for name in _OPTIONAL_HOOKS:
            if hook := getattr(provider, name, None):
                setattr(self, name, hook)

    def init(self, config: Json) -> Json:
        return {"config": config}

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        return messages

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        return native

    def initialize_request(self, native: list[Json], state: Json) -> tuple[list[Json], Json]:
        return native, state

    def process_chunk(self, chunk: Any, native: list[Json], state: Json) -> Step:
        """Take a chunk to be a piece of text, bare or under `content`."""
        delta = chunk if isinstance(chunk, Mapping) else {"content": chunk}
        partials = [{"role": "assistant", **delta}] if delta.get("content") else []
        return partials, [], native, state

    def finalize(self, native: list[Json], state: Json) -> tuple[list[Json], list[Json], Json]:
        return [], native, state


def plugin_name(plugin: type) -> str:
    return str(getattr(plugin, "name", plugin.__name__))


def _either_form(provider: object, hook: str) -> Any:
    return getattr(provider, f"{hook}_async", None) or getattr(provider, hook, None)
