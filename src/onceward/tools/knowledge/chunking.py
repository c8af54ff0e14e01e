"""Cuts a document into passages that are short enough to rank and to read."""

import re
from collections.abc import Iterable, Iterator

from onceward.documents.parsing import Section

MAX_CHARS = 900
MAX_ROW = 8000
"""A table's row is kept whole up to this many characters, although it makes its passage longer."""

_BREAKS = (
    r"(?<=\n\n)",
    r"(?<=[.!?]\s)|(?<=。)",
    r"(?<=\n)",
    r"(?<=\s)",
    rf"(?s)(.{{{MAX_CHARS}}})",
)
_TABLE = re.compile(
    r"^((?=.*\|).+\n(?=.*\|)[ \t|:]*-[-| \t:]*\n)((?:(?=.*\|).+\n?)+)", re.MULTILINE
)


def passages(sections: Iterable[Section]) -> Iterator[Section]:
    """Yield passages of about `MAX_CHARS` characters at most. No passage spans two sections."""
    for place, text in sections:
        for passage in _packed(_blocks(text), MAX_CHARS):
            yield Section(place, passage.strip())


def _packed(pieces: Iterable[str], limit: int) -> Iterator[str]:
    """Join pieces into texts that are as long as `limit` allows."""
    text = ""
    for piece in pieces:
        if len(text) + len(piece) > limit and text.strip():
            yield text
            text = ""
        text += piece
    if text.strip():
        yield text


def _blocks(text: str) -> Iterator[str]:
    """Yield the pieces of a text. A long table becomes several, which all have its header."""
    start = 0
    for table in _TABLE.finditer(text):
        yield from _pieces(text[start : table.start()], _BREAKS)
        (header, body), start = table.groups(), table.end()
        rows = (piece for row in body.splitlines(keepends=True) for piece in _row_pieces(row))
        room = max(MAX_CHARS - len(header), MAX_CHARS // 3)
        yield from (f"{header[-MAX_ROW:]}{some}\n" for some in _packed(rows, room))
        yield from _pieces(header[:-MAX_ROW], _BREAKS)
    yield from _pieces(text[start:], _BREAKS)


def _row_pieces(row: str) -> Iterable[str]:
    return [row] if len(row) <= MAX_ROW else _pieces(row, _BREAKS)


def _pieces(text: str, breaks: tuple[str, ...]) -> Iterator[str]:
    """Split text into paragraphs, and any piece that is too long into ever smaller ones."""
    for piece in re.split(breaks[0], text):
        yield from _pieces(piece, breaks[1:]) if len(piece) > MAX_CHARS else [piece]
