"""Readers of each format of document. They run only in the worker, and import no other Onceward.

Each reader takes a file's bytes and returns what a person sees in it, as Markdown.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Unreadable(Exception):
    """The file cannot be read. The message completes the sentence "X cannot be read: ..."."""


class Reading(NamedTuple):
    sections: Iterable[tuple[str, str]]
    """Each stretch of text, after its place: a page, or the headings above it."""
    gaps: Sequence[str] = ()
    """Why each part that is missing from the text could not be read."""


def table(rows: Iterable[Sequence[str]]) -> str:
    """Return rows as a Markdown table, whose header is the first row. Empty rows are left out."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    cells = [row for row in cells if any(row)]
    if len(cells) > 1 and len(cells[0]) > 1:
        cells.insert(1, ["---"] * len(cells[0]))
    # A leading bar keeps an empty cell from being trimmed, and `#` from starting a heading.
    lines = (" | ".join(row).rstrip() for row in cells)
    return "\n".join(f"| {line.lstrip(' ')}" if line[0] in " #" else line for line in lines)
