"""Writes the audit trail out as JSON Lines or CSV, a page at a time."""

import csv
import io
from collections.abc import AsyncGenerator, Iterable
from functools import partial
from typing import Literal

import orjson

from onceward.ledger import changes
from onceward.ledger.changes import ChangeRow
from onceward.ledger.resources import LedgerResources

PAGE = 1000
Format = Literal["jsonl", "csv"]

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


async def exported(
    ledger: LedgerResources, since: int | None, until: int | None, format: Format
) -> AsyncGenerator[bytes, None]:
    """Yield the changes from `since` up to `until`, oldest first. By default, all until now."""
    after = ChangeRow(-(2**62) if since is None else since)
    read = partial(changes.page, until=ledger.now() + 1 if until is None else until, limit=PAGE)
    if format == "csv":
        yield _csv([ChangeRow(0).to_dict()])
    while page := await ledger.database.read(partial(read, after=after)):
        rows, after = (row.to_dict() for row in page), page[-1]
        if format == "csv":
            yield _csv(row.values() for row in rows)
        else:
            yield b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def _csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode()


def _as_text(cell: object) -> object:
    """Put an apostrophe in front of a cell that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and (cell[:1].isspace() or cell.startswith(_FORMULA_STARTS)):
        return f"'{cell}"
    return cell
