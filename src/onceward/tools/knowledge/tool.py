"""The knowledge tool, which brings its index up to date at start-up and then searches it."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from onceward._base.json_values import Json, digest
from onceward._base.threads import in_thread
from onceward.documents.parsing import FORMATS, Reader, Section, extension
from onceward.errors import OncewardError
from onceward.search.embeddings import embedder
from onceward.tools.knowledge.chunking import passages
from onceward.tools.knowledge.index import FORMAT, DocumentIndex

DESCRIPTION = "Search the documents. Returns passages, each with its file and place."
SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What to look for"}},
    "required": ["query"],
}
MAX_FILE_BYTES = 64 * 1024 * 1024

progress = logging.getLogger("agent_runtime.knowledge")


class Knowledge:
    """Searches the files and folders in `sources`. Call `open` before `run`."""

    _index: DocumentIndex

    def __init__(
        self, sources: Sequence[Path], cache: Path, limit: int = 5, model: str | None = None
    ) -> None:
        for source in (source for source in sources if not source.exists()):
            raise ValueError(f"Its source {source} does not exist.")
        self._sources = [source.resolve() for source in sources]
        key = digest(FORMAT, list(map(str, self._sources)), model)
        self._path = cache / "knowledge" / f"{key}.db"
        self._limit = limit
        self._model = model

    async def open(self) -> None:
        """Index the files that are new or have changed, and forget those that are gone.

        A file that cannot be read is skipped with a warning. If a file needs a library that is not
        installed, an OncewardError is raised instead, and the file is read at the next start.
        """
        try:
            embedding_model = await in_thread(embedder, self._model) if self._model else None
        except OncewardError:
            raise
        except Exception as error:  # the hub, the tokenizer and ONNX share no exception class
            raise ValueError(f"The model {self._model} cannot be loaded: {error}") from None
        index = self._index = await in_thread(DocumentIndex, self._path, embedding_model)
        known, present = index.files(), await in_thread(lambda: dict(self._files()))
        for name in known.keys() - present.keys():
            await in_thread(index.remove, name)
        changed = [n for n, (_, stamp) in present.items() if known.get(n, ("",))[0] != stamp]
        async with Reader() as reader:
            for number, name in enumerate(changed, 1):
                progress.info("Indexing %s (%d of %d)", name, number, len(changed))
                path, stamp = present[name]
                await in_thread(index.put, name, stamp, *await _read(path, reader))
        for name, (_, problem) in sorted(index.files().items()):
            if problem:
                verb = "Read only part of" if index.has_passages(name) else "Skipped"
                progress.warning("%s %s: %s.", verb, name, problem)

    async def run(self, arguments: Json) -> list[Json]:
        return await in_thread(self._index.search, arguments["query"], self._limit)

    async def close(self) -> None:
        if hasattr(self, "_index"):
            await in_thread(self._index.close)

    def _files(self) -> Iterator[tuple[str, tuple[Path, str]]]:
        """Yield each file's name, with its path and content hash. Hidden files are left out.

        A name is relative to the source's parent folder, so that answers do not show the rest of
        the path. Only a file whose name is already taken is named by its whole path.
        """
        seen: set[str] = set()
        for source in self._sources:
            for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
                parts = path.relative_to(source).parts
                if path.is_file() and not any(part.startswith((".", "~$")) for part in parts):
                    name = path.relative_to(source.parent).as_posix()
                    name = path.as_posix() if name in seen else name
                    seen.add(name)
                    with path.open("rb") as file:
                        yield name, (path, hashlib.file_digest(file, "sha256").hexdigest())


async def _read(path: Path, reader: Reader) -> tuple[list[Section], str | None]:
    """Return a file's passages, and the reason why any of it cannot be read."""
    if (kind := extension(path.name)) not in FORMATS:
        return [], f"its type is not one of {', '.join(FORMATS)}"
    if path.stat().st_size > MAX_FILE_BYTES:
        return [], f"it is larger than {MAX_FILE_BYTES >> 20} MB"
    try:
        sections, gaps = await reader.read(kind, await in_thread(path.read_bytes))
    except ValueError as error:
        return [], str(error)
    return await in_thread(list, passages(sections)), gaps or None
