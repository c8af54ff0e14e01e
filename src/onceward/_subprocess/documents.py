"""The worker script that parses documents.

A job holds one file. The reply holds either the file's text in sections, each with its place (a
page or the headings above it), or the reason why the file cannot be read. Each parser imports its
own library, so plain text and Markdown need none.
"""

import base64
import io
import json
import re
import signal
import sys
from collections.abc import Callable, Iterator

MAX_MEMORY = 1024 * 1024 * 1024

Sections = Iterator[tuple[str, str]]

_FENCE_OR_HEADING = re.compile(
    r"^(?:(```|~~~)(?s:.*?)^\1|(#{1,6})[ \t]+(.*)|(\S.*)\n(={3,}|-{3,})[ \t]*$)", re.MULTILINE
)


class Unreadable(Exception):
    """The file cannot be read. The message completes the sentence "X cannot be read: ..."."""


def decoded(data: bytes) -> str:
    try:
        return "\n".join(data.decode(json.detect_encoding(data)).splitlines())
    except UnicodeDecodeError:
        raise Unreadable("it is not Unicode text. Save it as UTF-8") from None


def plain(data: bytes) -> Sections:
    yield "", decoded(data)


def markdown(data: bytes) -> Sections:
    return split_at_headings(decoded(data))


def split_at_headings(text: str) -> Sections:
    """Split Markdown at its headings, ignoring any inside fenced code blocks."""
    path: dict[int, str] = {}
    start = 0
    for found in _FENCE_OR_HEADING.finditer(text):
        if not found[1]:
            yield " > ".join(path.values()), text[start : found.start()]
            level = len(found[2]) if found[2] else 1 + found[5].startswith("-")
            path = {above: title for above, title in path.items() if above < level}
            path[level], start = (found[3] or found[4] or "").strip(" #"), found.end()
    yield " > ".join(path.values()), text[start:]


def html(data: bytes) -> Sections:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(data, "html.parser")
    for element in page(["head", "nav", "script", "style", "template"]):
        element.decompose()
    converter = MarkdownConverter(
        heading_style="ATX",
        strip=["a", "img", "b", "strong", "i", "em"],
        escape_asterisks=False,
        escape_underscores=False,
    )
    return split_at_headings(converter.convert_soup(page))


def pdf(data: bytes) -> Sections:
    import pypdf

    try:
        pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    except pypdf.errors.FileNotDecryptedError:
        raise Unreadable("it is encrypted") from None
    if not any(map(str.strip, pages)):
        raise Unreadable("it has no text, so it may be a scan")
    return ((f"page {number}", text) for number, text in enumerate(pages, 1))


def docx(data: bytes) -> Sections:
    from docx import Document
    from docx.table import Table

    blocks = []
    for block in Document(io.BytesIO(data)).iter_inner_content():
        if isinstance(block, Table):
            blocks.append("\n".join(" | ".join(c.text for c in row.cells) for row in block.rows))
        else:
            level = re.fullmatch(r"Heading ([1-6])", (block.style and block.style.name) or "")
            blocks.append(f"{'#' * int(level[1])} {block.text}" if level else block.text)
    return split_at_headings("\n\n".join(blocks))


READERS: dict[str, Callable[[bytes], Sections]] = {
    reader.__name__: reader for reader in (plain, markdown, html, pdf, docx)
}


def answer(job: dict[str, str]) -> dict[str, object]:
    """Return the reply to one job: its `sections`, or else a `problem`."""
    try:
        sections = READERS[job["format"]](base64.b64decode(job["data"]))
        return {"sections": [(place, text.strip()) for place, text in sections if text.strip()]}
    except Unreadable as error:
        return {"problem": str(error)}
    except MemoryError:
        return {"problem": "it takes too much memory to read"}
    except Exception as error:
        return {"problem": f"it is damaged ({type(error).__name__})"}


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    for line in sys.stdin.buffer:
        job = json.loads(line)
        if hasattr(signal, "alarm"):  # ends a stuck job even if the parent has died
            signal.alarm(int(job["seconds"]) + 2)
        reply = json.dumps(answer(job), ensure_ascii=False)
        sys.stdout.buffer.write(reply.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()
        if hasattr(signal, "alarm"):
            signal.alarm(0)


if __name__ == "__main__":
    main()
