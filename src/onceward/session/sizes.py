"""Measures messages, and cuts text, in the bytes that they add to a request."""

from collections.abc import Iterable

from onceward._base.json_values import Json, as_text, dumps
from onceward.llm.calls import tool_calls

IMAGE_SIZE = 6000
"""The bytes that an image is counted as, whatever its real size."""
_FRAMING = 30
"""The bytes that a wire format adds to each message."""


def size_of(messages: Iterable[Json]) -> int:
    """Return an estimate of the bytes that these messages add to a request."""
    size = 0
    for message in messages:
        size += _FRAMING + byte_length(message["content"])
        for call in tool_calls(message):
            size += 2 * _FRAMING + byte_length(call["function"]["arguments"])
        if "multipart_content" in message:
            size += sum(map(size_of_part, message["multipart_content"]))
        if "updates" in message:
            size += sum(_FRAMING + byte_length(text) for text, _ in message["updates"].values())
    return size


def size_of_part(part: Json) -> int:
    return byte_length(part["text"]) if "text" in part else IMAGE_SIZE


def byte_length(text: str) -> int:
    """Return the length of `text` in UTF-8, which is the unit that requests are measured in."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clipped(text: str, room: int) -> str:
    """Return `text`, or its first `room` bytes and an ellipsis if it is longer than that."""
    if byte_length(text) <= room:
        return text
    return f"{text.encode(errors='replace')[:room].decode(errors='ignore')}…"


def clipped_json(arguments: Json, room: int) -> str:
    """Return `arguments` as JSON of about `room` bytes at most, by cutting the long values."""
    if byte_length(whole := dumps(arguments)) <= room:
        return whole
    share = room // (2 * len(arguments))
    short = {
        name: value if byte_length(as_text(value)) <= share else clipped(as_text(value), share)
        for name, value in arguments.items()
    }
    return f"{clipped(dumps(short), room)} (long values are cut here, but not in the call)"
