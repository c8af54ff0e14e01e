"""Reads plain text, Markdown, CSV and JSON, which need no library."""

import csv as spreadsheets
import io
import json as objects
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from onceward._subprocess.formats import Reading, Unreadable, table

MAX_RECORD = 800
"""The most characters of a JSON value that stay together as one line."""
MAX_DEPTH = 64

_FENCE_OR_HEADING = re.compile(
    r"^(?:(```|~~~)(?s:.*?)^\1|(#{1,6})[ \t]+(.*)|(\S.*)\n(={3,}|-{3,})[ \t]*$)", re.MULTILINE
)


def decoded(data: bytes) -> str:
    try:
        return "\n".join(data.decode(objects.detect_encoding(data)).splitlines())
    except UnicodeDecodeError:
        raise Unreadable("it is not Unicode text. Save it as UTF-8") from None


def plain(data: bytes) -> Reading:
    return Reading([("", decoded(data))])


def markdown(data: bytes) -> Reading:
    return Reading(split_at_headings(decoded(data)))


def split_at_headings(text: str) -> Iterator[tuple[str, str]]:
    """Split Markdown at its headings, ignoring any inside fenced code blocks.

    A heading with nothing under it is its own text, since it may be all that is said.
    """
    path: dict[int, str] = {}
    start = 0

    def section(body: str, next_level: int) -> tuple[str, str]:
        is_alone = path and not body.strip() and next_level <= max(path)
        return " > ".join(path.values()), path[max(path)] if is_alone else body

    for found in _FENCE_OR_HEADING.finditer(text):
        if not found[1]:
            level = len(found[2]) if found[2] else 1 + found[5].startswith("-")
            yield section(text[start : found.start()], level)
            path = {above: title for above, title in path.items() if above < level}
            path[level], start = (found[3] or found[4] or "").strip(" #"), found.end()
    yield section(text[start:], 0)


def csv(data: bytes) -> Reading:
    """Read a spreadsheet's export as a table. Rows above its header, such as a title, are text."""
    text = re.sub(r"\Asep=.\n", "", decoded(data))
    spreadsheets.field_size_limit(len(text) + 1)
    delimiter = max("\t;|,", key=lambda each: _evenness(_rows(text, each)))
    rows = _rows(text, delimiter)
    filled = [sum(map(bool, row)) for row in rows[:100]]
    rows_of_two = [at for at, count in enumerate(filled) if count > 1]
    # A header may lack a name for its first or last column. A title lacks more.
    named = [count + (not row[0] or all(row)) for count, row in zip(filled, rows, strict=False)]
    usual = Counter(filled).most_common(1)[0][0] if filled else 0
    start = next((at for at in rows_of_two if named[at] >= usual), 0)
    width = max((at + 1 for row in rows for at, cell in enumerate(row) if cell), default=0)
    rows = [row[:width] for row in rows]
    above = "\n".join(" ".join(filter(None, row)) for row in rows[:start])
    return Reading([("", f"{above}\n\n{table(rows[start:])}")])


def _rows(text: str, delimiter: str) -> list[list[str]]:
    """Return the rows that are not empty. If quotes do not pair up, they are taken as text."""
    read = partial(spreadsheets.reader, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = list(read(io.StringIO(text)))
    except spreadsheets.Error:
        rows = list(read(io.StringIO(text), quoting=spreadsheets.QUOTE_NONE))
    return [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]


def _evenness(rows: list[list[str]]) -> float:
    """Return the share of the rows that have the most common width above one column."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


class _Written(str):
    """A number as it was written, which no float has rounded."""


def json(data: bytes) -> Reading:
    """Read JSON as one paragraph for each record, after the path that leads to it."""
    text = decoded(data)
    hooks: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), _Written)
    try:
        value = objects.loads(text, object_pairs_hook=tuple, strict=False, **hooks)
        return Reading([("", "\n\n".join(_records(value, "", 0)))])
    except RecursionError:
        raise Unreadable(f"it nests more than {MAX_DEPTH} deep") from None
    except ValueError:  # with comments, or with a value on each line, it is still text to read
        return Reading([("", text)])


def _records(value: Any, path: str, depth: int) -> Iterator[str]:
    if len(line := _line(value, depth)) <= MAX_RECORD or not isinstance(value, list | tuple):
        yield f"{path}: {line}" if path else line
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _records(item, f"{path}[{position}]", depth + 1)
    else:
        # Each part of a large record comes with its first short fields, which tend to name it.
        short = [pair for pair in value if len(_line(pair[1], depth + 1)) <= MAX_RECORD // 8]
        if len(_line(tuple(short), depth)) > MAX_RECORD:
            short = []
        label = f"{path} {_line(tuple(short[:2]), depth)}".strip() if path and short else path
        yield from _records(tuple(short), path, depth) if short else ()
        for key, item in (pair for pair in value if pair not in short):
            yield from _records(item, f"{label}.{key}".removeprefix("."), depth + 1)


def _line(value: Any, depth: int) -> str:
    """Return a value much as JSON writes it, but with no escapes. A tuple is an object's pairs."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, tuple):
        return f"{{{', '.join(f'{_line(k, depth)}: {_line(v, depth + 1)}' for k, v in value)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_line(item, depth + 1) for item in value)}]"
    if type(value) is str:
        return f'"{" ".join(value.split())}"'
    return str(value) if isinstance(value, _Written) else objects.dumps(value)
