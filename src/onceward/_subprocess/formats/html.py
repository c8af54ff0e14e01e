"""Reads HTML, as a browser would show it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from onceward._subprocess.formats import Reading, Unreadable, table
from onceward._subprocess.formats.text import split_at_headings

MAX_SPAN = 100
MAX_DEPTH = 250
MAX_RULES = 1000

_NOT_CONTENT = ("title", "nav", "script", "style", "template", "noscript", "datalist")
_STYLE = re.compile(r"(?:^|;)\s*(display|visibility|text-decoration)[\w-]*\s*:\s*([^;!]*)", re.I)
_AT_RULE_OR_COMMENT = re.compile(
    r"/\*.*?\*/|@[^{};]*+(?:;|\{(?:[^{}]++|\{[^{}]*+\})*+\})", re.DOTALL
)
_AS_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "replace") for code in range(128, 160)}
"""Browsers read a page that declares ISO 8859-1 so, and it thus has a euro sign."""
_BLOCKS = "address aside center details fieldset figure footer form header legend main summary"
_HEADINGS = [f"h{level}" for level in range(1, 7)]


def html(data: bytes | str) -> Reading:
    page = BeautifulSoup(data, "lxml", huge_tree=True)
    _apply_style_sheets(page)
    waiting: list[tuple[Tag, int]] = [(page, 0)]
    hidden = 0
    for element, depth in waiting:  # the list grows during the loop
        if depth > MAX_DEPTH:
            raise Unreadable(f"it nests more than {MAX_DEPTH} deep")
        if _is_unseen(element):
            hidden += len(element.get_text(strip=True)) * (element.name not in _NOT_CONTENT)
            element.extract()
        else:
            _simplify(element)
            waiting += ((child, depth + 1) for child in element.children if isinstance(child, Tag))
    converter = _Converter(
        heading_style="ATX",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
    )
    text = converter.convert_soup(page).replace("\N{SOFT HYPHEN}", "").translate(_AS_WINDOWS_1252)
    gaps = {
        "what it shows in frames is elsewhere": page.find(["iframe", "frame"], src=True),
        "much of its text is hidden, as that of closed tabs is": hidden > max(len(text) / 4, 200),
    }
    return Reading(split_at_headings(text), [gap for gap, is_so in gaps.items() if is_so])


def _apply_style_sheets(page: BeautifulSoup) -> None:
    """Copy the page's own rules on what is shown into each element's style. A later rule wins."""
    sheets = _AT_RULE_OR_COMMENT.sub("", "".join(each.get_text() for each in page("style")))
    rules = [rule.split("{") for rule in sheets.split("}") if rule.count("{") == 1]
    for selector, body in reversed([rule for rule in rules if _STYLE.search(rule[1])][:MAX_RULES]):
        with suppress(Exception):  # a selector that only a browser knows
            for element in page.select(selector):
                element["style"] = f"{body};{element.get('style', '')}"


def _style(element: Tag, name: str) -> str:
    declared = _STYLE.findall(str(element.get("style", "")).lower())
    return str(dict(declared).get(name, "")).strip()


def _is_unseen(element: Tag) -> bool:
    return (
        element.name in _NOT_CONTENT
        or element.get("hidden") not in (None, "until-found")
        or element.get("type") == "hidden"
        or (element.name == "dialog" and not element.has_attr("open"))
        or _style(element, "display") == "none"
        or _style(element, "visibility") == "hidden"
    )


def _simplify(element: Tag) -> None:
    """Rewrite an element that the converter would lose, or would run into its neighbours."""
    if _style(element, "display").endswith(("flex", "grid")):
        for child in element.find_all(recursive=False):
            child.insert_after(" ")
    if element.name in _BLOCKS.split() or (element.name == "table" and _is_layout(element)):
        for part in (
            (*_own(element, "td", "th"), *_own(element, "tr")) if element.name == "table" else ()
        ):
            part.name = "div"
        element.name = "div"
    elif element.name == "strike" or "line-through" in _style(element, "text-decoration"):
        for text in element.find_all(string=re.compile(r"\S")):
            text.wrap(Tag(name="del"))
    elif element.name == "input" and element.get("type") != "password":
        is_box = element.get("type") in ("checkbox", "radio")
        shown = "[x]" if element.has_attr("checked") else "[ ]"
        element.insert_after(f" {shown if is_box else element.get('value', '')} ")
    elif element.name == "select" and (chosen := element("option", selected=True)):
        element.string = f" {', '.join(each.get_text(strip=True) for each in chosen)} "
    elif element.name == "img" and element.find_parent("td"):  # such as a tick that means yes
        element.insert_after(f" {element.get('alt', '')} ")
    elif element.name in ("option", "button", "label", "textarea"):
        element.insert_before(" ")
        element.insert_after(" ")
    elif element.name == "sup":
        element.insert(0, "^")


def _own(holder: Tag, *names: str) -> list[Tag]:
    """Return a table's elements of these names, without those of the tables inside it."""
    return [each for each in holder.find_all(names) if each.find_parent("table") is holder]


def _is_layout(element: Tag) -> bool:
    """Return whether a table only arranges a page, and holds no rows of data."""
    widths = [len(row.find_all(["td", "th"], recursive=False)) for row in _own(element, "tr")]
    if element.get("role") == "presentation" or max(widths, default=0) < 2:
        return True
    has_headers = bool(_own(element, "th"))
    holds = [*_HEADINGS, "table"] if len(widths) == 1 else _HEADINGS
    return not has_headers and len(widths) < 3 and bool(element.find(holds))


class _Converter(MarkdownConverter):
    """Repeats a merged cell in each row and column that it covers, so that each row is whole."""

    def process_tag(self, node: Any, parent_tags: Any = None) -> str:
        if node.name != "table":
            return str(super().process_tag(node, parent_tags))  # type: ignore[misc]
        rows = list(self._grid(node))
        if "td" in (parent_tags or ()):
            return f" {'; '.join(', '.join(row) for row in rows)} "
        own = _own(node, "tr")
        heads = next((at for at, row in enumerate(own) if row.find("td", recursive=False)), 0)
        if heads > 1:
            columns = zip(
                *(row + [""] * len(max(rows, key=len)) for row in rows[:heads]), strict=False
            )
            rows[:heads] = [[" ".join(dict.fromkeys(each)) for each in columns][: len(rows[heads])]]
        titles = [each.get_text(" ", strip=True) for each in _own(node, "caption")]
        while len(rows) > 1 and len({*rows[0]}) == 1:  # one cell across the table is its title
            titles.append(rows.pop(0)[0])
        return "\n\n" + "\n\n".join([*titles, table(rows)]) + "\n\n"

    def _grid(self, node: Tag) -> Iterator[list[str]]:
        from_above: dict[int, tuple[str, int]] = {}
        for row in _own(node, "tr"):
            cells = {at: text for at, (text, _) in from_above.items()}
            from_above = {at: (text, n - 1) for at, (text, n) in from_above.items() if n > 1}
            for cell in row.find_all(["td", "th"], recursive=False):
                parts = (self.process_element(each, {"td", "_inline"}) for each in cell.children)  # type: ignore[attr-defined]
                text, start = "".join(parts).strip(), min({*range(len(cells) + 1)} - cells.keys())
                for at in range(start, start + _span(cell, "colspan")):
                    cells[at] = text
                    if (height := _span(cell, "rowspan")) > 1:
                        from_above[at] = text, height - 1
            yield [cells.get(at, "") for at in range(max(cells, default=0) + 1)]


def _span(cell: Tag, attribute: str) -> int:
    written = str(cell.get(attribute, "")).strip()
    return min(max(int(written), 1), MAX_SPAN) if written.isdecimal() else 1
