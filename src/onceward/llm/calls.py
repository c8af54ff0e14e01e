"""Tool calls as models write them: ids that repeat or go missing, arguments that may not parse."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json, as_text


def tool_calls(message: Mapping[str, Any]) -> list[Json]:
    metadata = message.get("metadata")
    return (metadata and metadata.get("tool_calls")) or []


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_message(call_id: str, name: str, content: str, *, is_error: bool) -> Json:
    metadata = {"tool_call_id": call_id, "tool_name": name, "is_error": is_error}
    return {"role": "tool", "content": content, "metadata": metadata}


def short_id(seed: str | None = None) -> str:
    """Nine letters and digits: the one form of call id that every provider accepts."""
    return hashlib.sha256(secrets.token_bytes() if seed is None else seed.encode()).hexdigest()[:9]


def read_arguments(call: Mapping[str, Any]) -> Json:
    """A call's arguments, or a ValueError that tells the model what to do. Nothing is repaired."""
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
    """Give each call in `reply` an id of its own and text arguments, and mark the void ones."""
    taken: set[str | None] | None = None
    for message in reply:
        if not (calls := tool_calls(message)):
            continue
        if taken is None:
            taken = {call.get("id") for earlier in history for call in tool_calls(earlier)}
        for call in calls:
            if not call.get("id") or call["id"] in taken:
                call["id"] = short_id()
            taken.add(call["id"])
            arguments = as_text(call["function"].get("arguments"))
            call["function"]["arguments"] = "{}" if arguments.strip() in ("", "null") else arguments
        finish = message["metadata"].get("finish_reason")
        for call in {"length": calls[-1:], "content_filter": calls}.get(finish, ()):
            call["incomplete"] = True
