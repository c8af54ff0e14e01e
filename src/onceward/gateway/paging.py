"""Splits a list that the gateway holds into pages."""

from collections.abc import Sequence
from typing import TypeVar

import mcp_types as types
from mcp import MCPError

Named = TypeVar("Named", types.Tool, types.Prompt)

PAGE_SIZE = 100


def page_of(items: Sequence[Named], cursor: str | None) -> tuple[list[Named], str | None]:
    """Return one page and the next page's cursor, which is the name of that page's first item."""
    names = [item.name for item in items]
    if cursor and cursor not in names:
        raise invalid_cursor()
    start = names.index(cursor) if cursor else 0
    end = start + PAGE_SIZE
    return list(items[start:end]), names[end] if end < len(names) else None


def invalid_cursor() -> MCPError:
    message = "The cursor is not valid, or the list has changed. Start again without a cursor."
    return MCPError(types.INVALID_PARAMS, message)
