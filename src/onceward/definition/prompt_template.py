"""Prompts with `{{variables}}`. A text is split once, so what is filled in is never read again."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from typing import NamedTuple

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


def passages(template: Template) -> list[Template]:
    """The template in parts: each line that holds memory is one, and so is the text between.

    A line with no words of its own takes the line above with it, which is likely its heading.
    """
    lines: list[Template] = [()]
    for piece in template:
        for part in piece.splitlines(keepends=True) if isinstance(piece, str) else [piece]:
            lines[-1] += (part,)
            lines += [()] * (isinstance(part, str) and part.endswith("\n"))
    for position in range(len(lines) - 1, 0, -1):
        words = "".join(piece for piece in lines[position] if isinstance(piece, str))
        if recalls(lines[position]) and not any(map(str.isalpha, words)):
            lines[position - 1] += lines.pop(position)
    parts: list[Template] = []
    for has_memory, group in groupby(lines, lambda line: bool(recalls(line))):
        alike = list(group)
        parts += alike if has_memory else [tuple(chain(*alike))]
    return parts


def recalls(template: Template) -> list[Recall]:
    return [piece for piece in template if isinstance(piece, Recall)]
