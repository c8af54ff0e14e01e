"""Cuts a document into passages that are short enough to rank and to read."""

import re
from collections.abc import Iterable, Iterator

from onceward.documents.parsing import Section

MAX_CHARS = 900

_BREAKS = (r"(?<=\n\n)", r"(?<=[.!?]\s)|(?<=。)", r"(?<=\s)", rf"(?s)(.{{{MAX_CHARS}}})")


def passages(sections: Iterable[Section]) -> Iterator[Section]:
    """Yield passages of at most `MAX_CHARS` characters. No passage spans two sections."""
    for place, text in sections:
        passage = ""
        for piece in _pieces(text, _BREAKS):
            if len(passage) + len(piece) > MAX_CHARS and passage.strip():
                yield Section(place, passage.strip())
                passage = ""
            passage += piece
        if passage.strip():
            yield Section(place, passage.strip())


def _pieces(text: str, breaks: tuple[str, ...]) -> Iterator[str]:
    """Split text into paragraphs, and any piece that is too long into sentences, then words."""
    for piece in re.split(breaks[0], text):
        yield from _pieces(piece, breaks[1:]) if len(piece) > MAX_CHARS else [piece]
