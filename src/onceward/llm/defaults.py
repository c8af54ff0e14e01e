"""Default implementations of the hooks that a provider may leave out."""

from collections.abc import Mapping
from typing import Any

from onceward._base.json_values import Json

Step = tuple[list[Json], list[Json], list[Json], Json]
"""What `call_api` and `process_chunk` return: partials, finals, native messages and state."""

IO_HOOKS = ("call_api", "call_api_async", "stream_api", "stream_api_async")
"""The hooks that contact the model. A provider must have at least one of them."""
_OPTIONAL_HOOKS = (
    "init",
    "to_native_messages",
    "from_native_messages",
    "initialize_request",
    "process_chunk",
    "finalize",
)


class ProviderDefaultsAdapter:
    """Wraps a provider, and supplies a default for each optional hook that the provider lacks.

    "Native" messages are messages in the provider's own format. `state` is a dict that the hooks
    pass along during one attempt at a request.

    Args:
        provider: An instance of a provider plugin.

    Attributes:
        name: The provider's name.
        call: The provider's `call_api_async`, or else its `call_api`, or else None.
        stream: The provider's `stream_api_async`, or else its `stream_api`, or else None.
    """

    def __init__(self, provider: object) -> None:
        self.name = plugin_name(type(provider))
        self.call = _async_or_blocking(provider, "call_api")
        self.stream = _async_or_blocking(provider, "stream_api")
        for name in _OPTIONAL_HOOKS:
            if hook := getattr(provider, name, None):
                setattr(self, name, hook)

    def init(self, config: Json) -> Json:
        """Return the initial state, which holds the config under `config`."""
        return {"config": config}

    def to_native_messages(self, messages: list[Json], state: Json) -> list[Json]:
        """Convert messages to the provider's format. The default returns them unchanged."""
        return messages

    def from_native_messages(self, native: list[Json], state: Json) -> list[Json]:
        """Convert the provider's reply to core messages. The default returns it unchanged."""
        return native

    def initialize_request(self, native: list[Json], state: Json) -> tuple[list[Json], Json]:
        """Return the native messages and state to send with. The default changes neither."""
        return native, state

    def process_chunk(self, chunk: Any, native: list[Json], state: Json) -> Step:
        """Handle one streamed chunk, and return the partials, finals, native messages and state.

        The default expects a piece of text, either as a string or under the key `content`.
        """
        delta = chunk if isinstance(chunk, Mapping) else {"content": chunk}
        partials = [{"role": "assistant", **delta}] if delta.get("content") else []
        return partials, [], native, state

    def finalize(self, native: list[Json], state: Json) -> tuple[list[Json], list[Json], Json]:
        """Return any last final messages, the native messages and the state.

        The default adds no message. If a request ends with no final message, the partials are
        joined to make the reply.
        """
        return [], native, state


def plugin_name(plugin: type) -> str:
    """Return a plugin's `name` attribute, or else the name of its class."""
    return str(getattr(plugin, "name", plugin.__name__))


def _async_or_blocking(provider: object, hook: str) -> Any:
    return getattr(provider, f"{hook}_async", None) or getattr(provider, hook, None)
