"""Adapts names, ids and parts for any provider, so that a session can switch providers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from onceward._base.json_values import Json, as_text
from onceward.llm.calls import read_arguments, short_id

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """Return a tool's name if every provider allows it, or else a stand-in with a hash suffix."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:53]}_{short_id(name)}"


def own_name(name: str, functions: Iterable[Json]) -> str:
    """Return the original name of the function whose `wire_name` is `name`, or else `name`."""
    return next((f["name"] for f in functions if wire_name(f["name"]) == name), name)


class CallIds:
    """Gives a request's tool calls unique ids that match a pattern, and pairs results with them."""

    def __init__(self, pattern: str) -> None:
        self._fits = re.compile(pattern).fullmatch
        self._used: set[str] = set()
        self._open: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)

    def of_call(self, call: Json) -> str:
        """Return the id to send for a call: its own id if that is unused and fits, or a new id."""
        given = sent = str(call.get("id") or "")
        while sent in self._used or not self._fits(sent):
            sent = short_id(f"{sent}/{len(self._used)}")
        self._used.add(sent)
        self._open[given].append((sent, call["function"]["name"]))
        return sent

    def of_result(self, message: Json) -> tuple[str, str]:
        """Return the id that was sent, and the tool's name, for the call that a message answers."""
        metadata = message.get("metadata") or {}
        given = str(metadata.get("tool_call_id") or "")
        if waiting := self._open[given]:
            return waiting.pop(0)
        return given, metadata.get("tool_name") or ""


def replayable_arguments(call: Mapping[str, Any]) -> Json:
    """Return a past call's arguments, or {} if they are broken and would fail later requests."""
    try:
        return read_arguments(call)
    except ValueError:
        return {}


def replayable_text(call: Mapping[str, Any]) -> str:
    """Return a past call's arguments as the model wrote them, or `{}` if they are broken.

    Keeping the exact text lets the provider's prompt cache match.
    """
    return as_text(call["function"]["arguments"]) if replayable_arguments(call) else "{}"


def parts(message: Json) -> list[Json]:
    """Return a message's text and attachments as one list of OpenAI-style parts."""
    text = [{"type": "text", "text": message["content"]}] if message["content"].strip() else []
    return [*text, *(message.get("multipart_content") or ())]


def part_url(part: Json) -> str:
    """Return the web address or `data:` URL of an image or file part."""
    url: str = (
        part["image_url"]["url"] if part["type"] == "image_url" else part["file"]["file_data"]
    )
    return url


def inline_data(url: str) -> tuple[str, str] | None:
    """Return the media type and base64 text of a `data:` URL, or None for any other URL."""
    found = _DATA_URL.fullmatch(url)
    return (found[1], found[2]) if found else None
