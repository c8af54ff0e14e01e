"""Names, ids and parts in forms that any provider accepts, so a session can move between them."""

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
    """`name` if every provider allows it, else a stand-in that no other name shares."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:53]}_{short_id(name)}"


def own_name(name: str, functions: Iterable[Json]) -> str:
    """The reverse of `wire_name`, among the offered functions."""
    return next((f["name"] for f in functions if wire_name(f["name"]) == name), name)


class CallIds:
    """Pairs calls with results under ids that are unique and fit one provider's pattern."""

    def __init__(self, pattern: str) -> None:
        self._fits = re.compile(pattern).fullmatch
        self._used: set[str] = set()
        self._open: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)

    def of_call(self, call: Json) -> str:
        given = sent = str(call.get("id") or "")
        while sent in self._used or not self._fits(sent):
            sent = short_id(f"{sent}/{len(self._used)}")
        self._used.add(sent)
        self._open[given].append((sent, call["function"]["name"]))
        return sent

    def of_result(self, message: Json) -> tuple[str, str]:
        """The id and tool name of the call that a tool message answers."""
        metadata = message.get("metadata") or {}
        given = str(metadata.get("tool_call_id") or "")
        if waiting := self._open[given]:
            return waiting.pop(0)
        return given, metadata.get("tool_name") or ""


def replayable_arguments(call: Mapping[str, Any]) -> Json:
    """A past call's arguments. Broken JSON would fail every later request, so it is left out."""
    try:
        return read_arguments(call)
    except ValueError:
        return {}


def replayable_text(call: Mapping[str, Any]) -> str:
    """The model's own text where it is sound, so that the provider's prompt cache still matches."""
    return as_text(call["function"]["arguments"]) if replayable_arguments(call) else "{}"


def parts(message: Json) -> list[Json]:
    """A message's text and attachments as one list of OpenAI-style parts."""
    text = [{"type": "text", "text": message["content"]}] if message["content"].strip() else []
    return [*text, *(message.get("multipart_content") or ())]


def part_url(part: Json) -> str:
    """Where an image or file part's content is: a web address or a `data:` URL."""
    url: str = (
        part["image_url"]["url"] if part["type"] == "image_url" else part["file"]["file_data"]
    )
    return url


def inline_data(url: str) -> tuple[str, str] | None:
    """The media type and base64 text of a `data:` URL."""
    found = _DATA_URL.fullmatch(url)
    return (found[1], found[2]) if found else None
