"""The characters of a PDF's page, mended by their positions where PDFium's order misleads."""

import ctypes
import re
from typing import Any

from pypdfium2 import raw

_RIGHT_TO_LEFT_WORD = re.compile(
    "[\u05d0-\u05ea\u0621-\u065f\u066e-\u06d3\ufb1d-\ufdff\ufe70-\ufefc]{2,}"
)
_SPACE = re.compile(r"(?<=\S) (?=\S)")
_JOINED_DIGITS = re.compile(r"(?<=\S)(?:\r\n)?(\d)")


class Characters:
    """`texts` has an entry for each of the page's characters, in the order of reading."""

    def __init__(self, text_page: Any) -> None:
        self._page = text_page
        codes = (raw.FPDFText_GetUnicode(text_page, at) for at in range(text_page.count_chars()))
        whole = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
        self.texts = list(whole)
        for word in _RIGHT_TO_LEFT_WORD.finditer(whole):
            if self.centre(word.start())[0] < self.centre(word.end() - 1)[0]:  # it is backwards
                self.texts[word.start() : word.end()] = reversed(word[0])
        for found in _JOINED_DIGITS.finditer(whole):
            self._mark_if_raised(found)
        for at in (found.start() for found in _SPACE.finditer(whole)):
            if self._baseline(at - 1) - self._baseline(at + 1) > 8:  # two rows that were joined
                self.texts[at] = "\n"

    def centre(self, index: int) -> tuple[float, float]:
        left, bottom, right, top = self._page.get_charbox(index)
        return (left + right) / 2, (bottom + top) / 2

    def _mark_if_raised(self, found: re.Match[str]) -> None:
        """Write 10 with a small 3 as 10^3. PDFium joins the two, or puts the 3 on its own line."""
        before, at = found.start() - 1, found.start(1)
        line = self._baseline(before)
        if not 1.5 < self._baseline(at) - line < 10 or self._size(at) >= self._size(before):
            return
        self.texts[before + 1 : at + 1] = [*[""] * (at - before - 1), f"^{found[1]}"]
        ending = re.compile(r"\d*(\r\n) *\S").match(found.string, at)
        if ending and abs(self._baseline(ending.end() - 1) - line) < 1:
            self.texts[ending.start(1) : ending.end(1)] = "", ""

    def _baseline(self, index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        return y.value

    def _size(self, index: int) -> float:
        _, bottom, _, top = self._page.get_charbox(index, loose=True)
        return float(top - bottom)
