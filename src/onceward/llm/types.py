"""Sessions and messages: frozen values that keep their own copies of the data they are given."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Self, SupportsIndex, TypeVar, get_args

from onceward._base.json_values import Json
from onceward.llm.errors import SessionFormatError

MessageRole = Literal["system", "user", "assistant", "tool"]
"""Who wrote a message. A `tool` message holds the result of a tool call."""
T = TypeVar("T")

_ROLES = get_args(MessageRole)
_PART_FIELDS = {"text": None, "image_url": "url", "file": "file_data"}


class FrozenList(list[T]):
    """A list that can be read, compared and concatenated as usual, but not changed."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A session's messages cannot be changed. Use AgentCore.add_message().")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


class Reply(list[Json]):
    """The messages that one request added. A string key reads a field of the last message."""

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        return self[-1][key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        """Return a field of the last message, or `default` if the message has no such field."""
        return self[-1].get(key, default)


@dataclass(frozen=True, slots=True)
class Message:
    """One immutable message of a conversation.

    Args:
        role: `system`, `user`, `assistant` or `tool`.
        content: The message's text, which may be empty.
        metadata: Extra data. A model's reply may have `tool_calls`, `finish_reason`, `usage`,
            `reasoning` and `provider_data`. A tool message has `tool_call_id`.
        multipart_content: OpenAI-style parts of type `text`, `image_url` or `file` that follow the
            text.

    Raises:
        SessionFormatError: The role is unknown, or a field, tool call or part is malformed.
    """

    role: MessageRole
    content: str
    metadata: Json | None = None
    multipart_content: list[Json] | None = None

    def __post_init__(self) -> None:
        if self.role not in _ROLES:
            raise SessionFormatError(f"role must be one of {', '.join(_ROLES)}, not {self.role!r}")
        _expect("content", self.content, str)
        if self.metadata is not None:
            _expect("metadata", self.metadata, dict)
            _check_tool_calls(self.metadata.get("tool_calls") or [])
            object.__setattr__(self, "metadata", deepcopy(self.metadata))
        if self.multipart_content is not None:
            _check_parts(self.multipart_content)
            object.__setattr__(self, "multipart_content", deepcopy(self.multipart_content))

    def to_dict(self) -> Json:
        """Return a deep copy of the message as a dict, without the fields that are None."""
        data: Json = {"role": self.role, "content": self.content}
        if self.metadata is not None:
            data["metadata"] = deepcopy(self.metadata)
        if self.multipart_content is not None:
            data["multipart_content"] = deepcopy(self.multipart_content)
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build a message from a mapping such as `to_dict` returns.

        Raises:
            SessionFormatError: `role` or `content` is missing, or the message is malformed.
        """
        _expect_keys("a message", data, ("role", "content"))
        return cls(
            data["role"], data["content"], data.get("metadata"), data.get("multipart_content")
        )


@dataclass(frozen=True, slots=True)
class Session:
    """An immutable conversation. `AgentCore` returns a new session for every change.

    Args:
        session_id: An identifier that the caller chooses.
        messages: The messages, oldest first. They are kept in a read-only list.
        metadata: The caller's own data about the session, which is not sent to the model.

    Raises:
        SessionFormatError: A field or one of the messages has the wrong type.
    """

    session_id: str
    messages: Sequence[Message] = ()
    metadata: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        _expect("session_id", self.session_id, str)
        _expect("metadata", self.metadata, dict)
        object.__setattr__(self, "messages", FrozenList(self.messages))
        object.__setattr__(self, "metadata", deepcopy(self.metadata))
        for position, message in enumerate(self.messages):
            if not isinstance(message, Message):
                _expect(f"messages[{position}]", message, Message)

    def to_dict(self) -> Json:
        """Return a deep copy as a dict with the keys `session_id`, `messages` and `metadata`."""
        return {
            "session_id": self.session_id,
            "messages": [message.to_dict() for message in self.messages],
            "metadata": deepcopy(self.metadata),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Build a session from a mapping such as `to_dict` returns.

        Raises:
            SessionFormatError: A key is missing or a value is malformed. For a malformed message,
                the error gives the message's position.
        """
        _expect_keys("a session", data, ("session_id", "messages"))
        _expect("messages", data["messages"], list)
        messages = []
        for position, message in enumerate(data["messages"]):
            try:
                messages.append(Message.from_dict(message))
            except SessionFormatError as error:
                raise SessionFormatError(f"messages[{position}]: {error}") from None
        metadata = data.get("metadata")
        return cls(data["session_id"], messages, {} if metadata is None else metadata)


def _expect(what: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise SessionFormatError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")


def _expect_keys(what: str, data: Any, keys: Iterable[str]) -> None:
    _expect(what, data, Mapping)
    for key in keys:
        if key not in data:
            raise SessionFormatError(f"{what} needs the key {key!r}")


def _check_tool_calls(calls: Any) -> None:
    _expect("tool_calls", calls, list)
    for call in calls:
        _expect_keys("a tool call", call, ("function",))
        _expect_keys("a tool call's function", call["function"], ("name",))
        _expect("a tool call's name", call["function"]["name"], str)


def _check_parts(parts: Any) -> None:
    _expect("multipart_content", parts, list)
    for part in parts:
        _expect_keys("a part", part, ("type",))
        kind = str(part["type"])
        if kind not in _PART_FIELDS:
            kinds = ", ".join(_PART_FIELDS)
            raise SessionFormatError(f"a part's type must be one of {kinds}, not {kind!r}")
        _expect_keys(f"a part of type {kind}", part, (kind,))
        value = part[kind]
        if inner := _PART_FIELDS[kind]:
            _expect_keys(f"a part's {kind}", value, (inner,))
            value = value[inner]
        _expect(f"a part's {inner or kind}", value, str)
