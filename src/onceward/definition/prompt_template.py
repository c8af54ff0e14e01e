"""Prompts that contain `{{variables}}`.

A prompt is parsed once, so a value that is filled in later is never itself read as a template.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from typing import NamedTuple

_VARIABLE = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")


class Recall(NamedTuple):
    """A `{{memory.store.field}}` variable: the store, and the keys into its record."""

    store: str
    keys: tuple[str, ...]


class SessionId:
    """The `{{session_id}}` variable."""


Template = tuple[str | Recall | SessionId, ...]


def parsed(text: str, constants: Mapping[str, str]) -> Template:
    """Split a prompt into text and variables, and fill in `constants`.

    Braces around an unknown name are left as they were written.
    """
    return tuple(filter(None, _pieces(text, constants)))


def variables_in(text: str) -> list[str]:
    """Return the name in each `{{env.NAME}}` of a prompt, once."""
    names = (name for name in _VARIABLE.findall(text) if name.startswith("env."))
    return list(dict.fromkeys(name.removeprefix("env.") for name in names))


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
    """Split a template into passages: each line that reads memory, and the text between them.

    A memory line that has no words of its own is joined to the line above, which is probably its
    heading.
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
    """Return the template's memory variables."""
    return [piece for piece in template if isinstance(piece, Recall)]
