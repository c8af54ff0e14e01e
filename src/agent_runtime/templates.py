"""Prompts with `{{variables}}`. A text is split once, so what is filled in is never read again."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agent_core.types import as_text
from agent_runtime.context import ToolScope

_VARIABLE = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")


class Recall(NamedTuple):
    store: str
    keys: tuple[str, ...]


class SessionId:
    pass


Template = tuple[str | Recall | SessionId, ...]


def parsed(text: str, constants: Mapping[str, str]) -> Template:
    """Braces round any other name are left as they are written."""
    return tuple(filter(None, _pieces(text, constants)))


def _pieces(text: str, constants: Mapping[str, str]) -> Iterator[str | Recall | SessionId]:
    end = 0
    for found in _VARIABLE.finditer(text):
        yield text[end : found.start()]
        name, end = found[1], found.end()
        if name.startswith("memory."):
            _, store, *keys = re.split(r"[.\[]", name.replace("]", ""))
            yield Recall(store, tuple(keys))
        else:
            yield SessionId() if name == "session_id" else constants.get(name, found[0])
    yield text[end:]


async def rendered(template: Template, scope: ToolScope) -> str:
    records: dict[str, Any] = {}
    texts = []
    for piece in template:
        if isinstance(piece, Recall):
            if piece.store not in records:
                records[piece.store] = await _record(piece.store, scope)
            texts.append(as_text(_at(piece.keys, records[piece.store])))
        else:
            texts.append(piece if isinstance(piece, str) else scope.request.session_id)
    return scope.request.mask("".join(texts))


async def _record(store: str, scope: ToolScope) -> Any:
    try:
        return await scope.request.services.memory.get(store, scope)
    except ValueError:  # such as a user's store, with no user
        return None


def _at(keys: tuple[str, ...], value: Any) -> Any:
    """A number picks from a list, and a name is read from each of its items."""
    for key in keys:
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif isinstance(value, list):
            value = [found for item in value if (found := _at((key,), item)) is not None] or None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
