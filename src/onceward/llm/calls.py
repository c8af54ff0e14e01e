"""Builds, reads and normalizes tool calls.

Models repeat or omit call ids, and write arguments that may not parse. This module handles both.
"""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json, as_text


def tool_calls(message: Mapping[str, Any]) -> list[Json]:
    """Return the tool calls in a message's metadata, or [] if there are none."""
    metadata = message.get("metadata")
    return (metadata and metadata.get("tool_calls")) or []


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    """Return a tool call in OpenAI's format. `arguments` is JSON text."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_message(call_id: str, name: str, content: str, *, is_error: bool) -> Json:
    """Return the message that gives the model the result of one call."""
    metadata = {"tool_call_id": call_id, "tool_name": name, "is_error": is_error}
    return {"role": "tool", "content": content, "metadata": metadata}


def short_id(seed: str | None = None) -> str:
    """Return an id of nine letters and digits, the only form that every provider accepts.

    The id is derived from `seed`, or is random if there is no seed.
    """
    return hashlib.sha256(secrets.token_bytes() if seed is None else seed.encode()).hexdigest()[:9]


def read_arguments(call: Mapping[str, Any]) -> Json:
    """Parse a call's arguments, without trying to repair them.

    Raises:
        ValueError: The call is incomplete, or its arguments are not a JSON object or hold a number
            that cannot be represented exactly. The message is written for the model.
    """
    if call.get("incomplete"):
        raise ValueError(
            "The call was cut short by the output limit or by the provider, so it was not run."
        )
    try:
        text = as_text(call["function"].get("arguments")).strip() or "{}"
        arguments = numbers.loads(text, numbers.refuse)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"The arguments are not valid JSON: {error}") from None
    if arguments is not None and not isinstance(arguments, dict):
        raise ValueError("The arguments must be a JSON object.")
    return arguments or {}


def settle_calls(reply: Iterable[Json], history: Iterable[Json]) -> None:
    """Edit the calls in `reply` in place, so that each has a unique id and text arguments.

    Calls that must not run are marked `incomplete`: the last call of a reply that reached the
    output limit, and every call of a reply that a content filter stopped.
    """
    taken: set[str | None] | None = None
    for message in reply:
        if not (calls := tool_calls(message)):
            continue
        if taken is None:
            replies = (each for each in history if each["role"] == "assistant")
            taken = {call.get("id") for earlier in replies for call in tool_calls(earlier)}
        for call in calls:
            if not call.get("id") or call["id"] in taken:
                call["id"] = short_id()
            taken.add(call["id"])
            arguments = as_text(call["function"].get("arguments"))
            call["function"]["arguments"] = "{}" if arguments.strip() in ("", "null") else arguments
        finish = message["metadata"].get("finish_reason")
        for call in {"length": calls[-1:], "content_filter": calls}.get(finish, ()):
            call["incomplete"] = True
