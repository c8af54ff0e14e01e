"""Reads the text of documents, for knowledge tools and for attachments.

A worker process does the parsing, so a damaged or hostile file cannot hang or exhaust this process.
"""

import asyncio
import base64
from pathlib import PurePath
from typing import NamedTuple, Self

from onceward._subprocess.pool import WorkerDied, WorkerPool
from onceward.errors import require_extra

FORMATS = {"md": "markdown", "markdown": "markdown", "html": "html", "htm": "html"}
FORMATS |= {"pdf": "pdf", "docx": "docx", "txt": "plain", "csv": "csv", "json": "json"}
FORMATS |= {"tsv": "csv"}
TIME_TO_READ = 60
_LIBRARIES = {"html": ("bs4", "lxml", "markdownify"), "pdf": ("pdfplumber", "pypdfium2")}
_LIBRARIES["docx"] = (*_LIBRARIES["html"], "mammoth")


class Section(NamedTuple):
    """A stretch of a document's text, and where in the document it is."""

    place: str
    """The page, or the headings above the text. Empty if the document has neither."""
    text: str


class Content(NamedTuple):
    """What could be read of a document."""

    sections: list[Section]
    gaps: str
    """What is missing from the sections, and why. Empty if the document was read whole."""


def extension(name: str) -> str:
    """Return a file name's extension, in lower case and without the dot."""
    return PurePath(name).suffix.removeprefix(".").lower()


def require_reader(kind: str) -> None:
    """Raise an OncewardError if files with the extension `kind` need a library that is missing."""
    format_name = FORMATS[kind]
    require_extra(f"Reading {format_name.upper()}", "documents", *_LIBRARIES.get(format_name, ()))


class Reader:
    """Parses documents in worker processes. Leaving its `async with` block stops the workers."""

    def __init__(self) -> None:
        self._pool = WorkerPool("documents")

    async def read(self, kind: str, data: bytes) -> Content:
        """Return the content of a file whose extension, `kind`, is a key of `FORMATS`.

        Raises:
            ValueError: The file cannot be read. The message says why.
            OncewardError: The library for this format is not installed.
        """
        require_reader(kind)
        job = {"format": FORMATS[kind], "data": base64.b64encode(data).decode()}
        try:
            async with self._pool.worker() as worker, asyncio.timeout(TIME_TO_READ):
                worker.send(job | {"seconds": TIME_TO_READ})
                reply = await worker.receive()
        except (TimeoutError, WorkerDied):
            raise ValueError(f"it cannot be read within {TIME_TO_READ} s and 1 GB") from None
        if "problem" in reply:
            raise ValueError(reply["problem"])
        return Content([Section(*each) for each in reply["sections"]], "; ".join(reply["gaps"]))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()


async def text_of(kind: str, data: bytes) -> str:
    """Return a document's whole text, or raise as `Reader.read` does.

    The document comes from an untrusted user, so it gets a process that no other document shares.
    """
    async with Reader() as reader:
        sections, gaps = await reader.read(kind, data)
    sections += [Section("", f"(Part of this file is missing here: {gaps}.)")] if gaps else []
    return "\n\n".join(f"[{place}]\n{text}" if place else text for place, text in sections)
