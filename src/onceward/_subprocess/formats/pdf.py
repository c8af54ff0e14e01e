"""Reads a PDF with PDFium, the engine of Chrome. pdfplumber finds the cells of ruled tables."""

import io
import re
import unicodedata
from collections import defaultdict
from typing import Any, NamedTuple

import pdfplumber
import pypdfium2
from pypdfium2 import raw

from onceward._subprocess.formats import Reading, Unreadable, table
from onceward._subprocess.formats.pdf_characters import Characters

MAX_TABLE_PAGES = 100
"""The most pages on which tables are looked for, which is slow. Later rows are read as lines."""
MAX_STAMP = 400
"""A scan may have this much text of its own, such as a stamp or a footer."""

Box = tuple[float, float, float, float]
Cells = list[list[Box | None]]

_GARBLED = "text in a font that does not say which letters it draws"
_HYPHEN = re.compile("[\2\ufffe]")
"""What PDFium puts for a hyphen at the end of a line, where it has joined the lines."""


def pdf(data: bytes) -> Reading:
    document = _opened(data)
    document.init_forms()
    geometry, searched, sections, runs_over = None, 0, [], None
    unread = defaultdict[str, list[str]](list)
    for number in range(1, len(document) + 1):
        page, tables = _flattened(document, number - 1), []
        if searched < MAX_TABLE_PAGES and not page.get_rotation() and _has_rules(page):
            geometry, searched = geometry or pdfplumber.open(io.BytesIO(data)), searched + 1
            tables = _tables(geometry.pages[number - 1])
        text, runs_over = _text(page, tables, runs_over)
        if problem := _problem(page, text):
            unread[problem].append(str(number))
        sections.append((f"page {number}", "" if problem == _GARBLED else text))
    if not any(text.strip() for _, text in sections):
        raise Unreadable(
            f"it has {_GARBLED}" if _GARBLED in unread else "it has no text, so it may be a scan"
        )
    gaps = [f"there is {why} on page {', '.join(pages[:20])}" for why, pages in unread.items()]
    return Reading(sections, gaps)


def _opened(data: bytes) -> Any:
    if b"%PDF" not in data[:1024]:
        raise Unreadable("it is not a PDF")
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("it is encrypted") from None
        raise


def _flattened(document: Any, index: int) -> Any:
    """Return a page whose content includes what was filled into its form, or written on it."""
    page = document[index]
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) != raw.FLATTEN_SUCCESS:
        return page
    page.close()
    return document[index]


def _has_rules(page: Any) -> bool:
    return any(page.get_objects([raw.FPDF_PAGEOBJ_PATH]))


def _tables(page: Any) -> list[Cells]:
    """Return the boxes of each table's cells, with the origin at the bottom, as PDFium has it."""
    top = page.page_obj.mediabox[3] + page.mediabox[1]
    found = [[row.cells for row in each.rows] for each in page.find_tables()]
    page.close()
    return [
        [
            [cell and (cell[0], top - cell[3], cell[2], top - cell[1]) for cell in row]
            for row in rows
        ]
        for rows in found
        if len(rows) > 1 and len(rows[0]) > 1
    ]


class _Header(NamedTuple):
    """The header of a table that reaches the foot of its page, and where its columns start."""

    texts: list[str]
    edges: list[int]


def _text(page: Any, tables: list[Cells], before: _Header | None) -> tuple[str, _Header | None]:
    """Return a page's text with its tables, and the header of a table that may go on overleaf.

    `before` is that of the page before. It is put over a table at the top with the same columns.
    """
    characters = Characters(page.get_textpage())
    if not tables:
        return _tidy("".join(characters.texts)), None
    flow, in_cells = _sorted_into(tables, characters)
    blocks, after, height = [], None, page.get_height()
    for each in flow:
        if isinstance(each, str):
            blocks.append(_tidy(each))
            continue
        rows, boxes = _rows(tables[each], in_cells), [b for row in tables[each] for b in row if b]
        edges = sorted({round(box[0] / 3) for box in boxes})
        is_at_top = max(box[3] for box in boxes) > 0.85 * height
        if before and is_at_top and edges == before.edges and rows[0] != before.texts:
            rows.insert(0, before.texts)
        if min(box[1] for box in boxes) < 0.2 * height:
            after = _Header(rows[0], edges)
        blocks.append(table(rows))
    return "\n\n".join(filter(None, blocks)), after


def _sorted_into(
    tables: list[Cells], characters: Characters
) -> tuple[list[str | int], dict[Box, str]]:
    """Return the page as stretches of text and positions in `tables`, and each cell's text."""
    boxes = {box: at for at, rows in enumerate(tables) for row in rows for box in row if box}
    in_cells, cell = defaultdict[Box, str](str), None
    flow: list[Any] = [""]
    for index, character in enumerate(characters.texts):
        if character.strip() and not (cell and _holds(cell, *characters.centre(index))):
            point = characters.centre(index)
            cell = next((box for box in boxes if _holds(box, *point)), None)
        if cell:
            in_cells[cell] += character
            flow += [] if boxes[cell] in flow else [boxes[cell], ""]
        else:
            flow[-1] += character
    return flow, in_cells


def _rows(cells: Cells, texts: dict[Box, str]) -> list[list[str]]:
    """Return a table's texts. A cell that is merged downwards is repeated in each of its rows."""
    rows, above = [], cells[0]
    for row in cells:
        level = max(box[3] for box in row if box) - 1
        pairs = zip(row, above, strict=True)
        above = [box or (over if over and over[1] < level else None) for box, over in pairs]
        rows.append([_tidy(texts.get(box, "")) if box else "" for box in above])
    return rows


def _holds(box: Box, x: float, y: float) -> bool:
    return box[0] <= x <= box[2] and box[1] <= y <= box[3]


def _tidy(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # pairs come in two
    return _HYPHEN.sub("-", text.replace("\r\n", "\n").replace("\N{SOFT HYPHEN}", "")).strip()


def _problem(page: Any, text: str) -> str | None:
    """Return what keeps a page from being read, if anything does."""
    unknown = sum(
        c == "\ufffd" or unicodedata.category(c) in ("Co", "Cc") for c in "".join(text.split())
    )
    if unknown > len(text) / 5:
        return _GARBLED
    if len(text) >= MAX_STAMP:
        return None
    pictures = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    is_scan = (pictures and not text) or area > page.get_width() * page.get_height() / 2
    return "a picture that may be a scan" if is_scan else None
