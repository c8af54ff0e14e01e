"""Reads a Word file, with tracked changes accepted. Mammoth converts it to HTML."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree

from onceward._subprocess.formats import Reading, Unreadable
from onceward._subprocess.formats.html import html

MAX_UNPACKED = 512 * 2**20

_OLE = b"\xd0\xcf\x11\xe0"
_TEXT_PARTS = re.compile(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml")
_NOT_READ = {
    "word/charts/": "charts",
    "word/diagrams/": "diagrams",
    "word/embeddings/": "embedded files",
}
_RENAMED = {"cr": "br", "ptab": "tab", "dstrike": "strike"}
_RENAMED |= dict.fromkeys(("fldSimple", "dir", "bdo", "ruby", "rubyBase"), "smartTag")
"""Elements that Mammoth leaves out, each with one that it reads to the same effect."""


def docx(data: bytes) -> Reading:
    if data.startswith(_OLE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise Unreadable(
            "it is encrypted" if is_encrypted else "it is an old .doc. Save it as .docx"
        )
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        if sum(each.file_size for each in package.infolist()) > MAX_UNPACKED:
            raise Unreadable(f"it unpacks to more than {MAX_UNPACKED >> 20} MB")
        files = {name: package.read(name) for name in package.namelist()}
    if not any(name.startswith("word/") for name in files):
        raise Unreadable("it is a ZIP file, but not a Word document")
    parser = etree.XMLParser(resolve_entities=False)
    styles = etree.fromstring(files.get("word/styles.xml", b"<none/>"), parser)
    hidden = {_attribute(each, "styleId") for each in styles if _hides(each)}
    parts = {
        n: _as_seen(etree.fromstring(files[n], parser), hidden)
        for n in files
        if _TEXT_PARTS.fullmatch(n)
    }
    with zipfile.ZipFile(seen := io.BytesIO(), "w") as package:
        for name, content in (files | {n: etree.tostring(p) for n, p in parts.items()}).items():
            package.writestr(name, content)
    converted = mammoth.convert_to_html(
        seen,
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=lambda _: [],
    )
    body = html(re.sub(r'<a href="#(?:foot|end)note-ref-\d+">↑</a>', "", converted.value))
    margins = [p for name, p in parts.items() if name.startswith(("word/header", "word/footer"))]
    lines = dict.fromkeys(
        line for part in margins for line in _lines(part) if re.search(r"[^\W\d]", line)
    )
    unread = [
        what for folder, what in _NOT_READ.items() if any(n.startswith(folder) for n in files)
    ]
    unread += ["embedded files"] * any(p.find(".//{*}altChunk") is not None for p in parts.values())
    gaps = [f"its {what} are not read" for what in dict.fromkeys(unread)]
    return Reading([*body.sections, ("header and footer", "\n".join(lines))], gaps)


def _attribute(element: Any, name: str) -> str | None:
    """Return an attribute, whose namespace is that of its element."""
    return None if element is None else element.get(f"{{{etree.QName(element).namespace}}}{name}")


def _hides(holder: Any) -> bool | None:
    """Return whether a run or a style hides its text, or None if it does not say."""
    mark = holder.find("{*}rPr/{*}vanish")
    return None if mark is None else _attribute(mark, "val") not in ("0", "false", "off")


def _as_seen(part: Any, hidden_styles: set[str | None]) -> Any:
    """Remove hidden text from a part, and rewrite what Word shows and Mammoth would leave out."""
    word = f"{{{etree.QName(part).namespace}}}"
    for run in list(part.iter(f"{word}r")):
        styles = run.find("{*}rPr/{*}rStyle"), run.getparent().find("{*}pPr/{*}pStyle")
        by_style = any(_attribute(each, "val") in hidden_styles - {None} for each in styles)
        if by_style if _hides(run) is None else _hides(run):
            run.getparent().remove(run)
    for page_break in part.iter(f"{word}br"):
        page_break.attrib.clear()
    for gap in part.findall(f".//{word}trPr/{word}gridBefore"):
        for _ in range(min(int(_attribute(gap, "val") or 0), 63)):
            gap.getparent().addnext(etree.Element(f"{word}tc"))
    for name, sign in (("den", "/"), ("sup", "^")):
        for first in part.findall(f".//{{*}}oMath//{{*}}{name}/{{*}}r[1]/{{*}}t"):
            first.text = sign + (first.text or "")
    for element in part.iter(*(word + name for name in _RENAMED)):
        element.tag = word + _RENAMED[etree.QName(element).localname]
    for formula in [*part.iter("{*}oMathPara"), *part.iter("{*}oMath")]:
        text = " ".join(each.text or "" for each in formula.iter("{*}t"))
        text = text.replace(" /", "/").replace(" ^", "^")
        formula.clear()
        formula.tag = f"{word}r"
        etree.SubElement(formula, f"{word}t").text = text
    for drawing in list(part.iter(f"{word}drawing")):
        # A text box is read only in its older form, which some programs do not write as well.
        if (boxes := drawing.findall(f".//{word}txbxContent")) and not [
            *drawing.iterancestors("{*}Choice")
        ]:
            drawing.tag, drawing[:] = f"{word}pict", boxes
    return part


def _lines(part: Any) -> Iterator[str]:
    for paragraph in part.iter("{*}p"):
        pieces = paragraph.iter("{*}t", "{*}tab", "{*}br")
        yield " ".join("".join(each.text or " " for each in pieces).split())
