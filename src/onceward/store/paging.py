"""Positions in a list that is read one page at a time, newest first."""

import re
from typing import NamedTuple, Self

from onceward.errors import input_error

CURSOR_PATTERN = r"^[0-9]{1,18}:[A-Za-z0-9_-]{0,200}$"
MAX_PAGE = 1000


class Cursor(NamedTuple):
    """The time and id of the previous page's last row. The default selects the first page."""

    time: int = 2**62
    id: str = ""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read a cursor from the text that `str` made of it, or raise `INPUT_INVALID`."""
        if text is None:
            return cls()
        if not (isinstance(text, str) and re.fullmatch(CURSOR_PATTERN, text)):
            raise input_error("cursor must be the `next` of an earlier page.")
        time, _, id = text.partition(":")
        return cls(int(time), id)

    def __str__(self) -> str:
        return f"{self.time}:{self.id}"
