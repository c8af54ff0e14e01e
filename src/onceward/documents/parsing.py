"""The text of documents, for knowledge and for attachments. A worker process does the parsing."""

import asyncio
import base64
from pathlib import PurePath
from typing import NamedTuple, Self

from onceward._subprocess.pool import WorkerDied, WorkerPool
from onceward.errors import require_extra

FORMATS = {"md": "markdown", "markdown": "markdown", "html": "html", "htm": "html"}
FORMATS |= {"pdf": "pdf", "docx": "docx", "txt": "plain", "csv": "plain", "json": "plain"}
TIME_TO_READ = 60
_LIBRARIES = {"html": ("bs4", "markdownify"), "pdf": ("pypdf",), "docx": ("docx",)}


class Section(NamedTuple):
    place: str
    """A page, or the headings above it."""
    text: str


def extension(name: str) -> str:
    return PurePath(name).suffix.removeprefix(".").lower()


def require_reader(kind: str) -> None:
    """Raise an OncewardError if files with the extension `kind` need a library that is missing."""
    format_name = FORMATS[kind]
    require_extra(f"Reading {format_name.upper()}", "documents", *_LIBRARIES.get(format_name, ()))


class Reader:
    def __init__(self) -> None:
        self._pool = WorkerPool("documents")

    async def sections(self, kind: str, data: bytes) -> list[Section]:
        """`kind` is one of `FORMATS`. A ValueError says why the file cannot be read."""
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
        return [Section(*each) for each in reply["sections"]]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()


async def text_of(kind: str, data: bytes) -> str:
    """One document's whole text. It gets a process of its own, since a stranger sent it."""
    async with Reader() as reader:
        sections = await reader.sections(kind, data)
    return "\n\n".join(f"[{place}]\n{text}" if place else text for place, text in sections)
