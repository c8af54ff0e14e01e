"""The index of a set of documents: a local SQLite file that can always be rebuilt from them."""

import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onceward._base.json_values import Json
from onceward.documents.parsing import Section
from onceward.search.index import Index, fused
from onceward.search.words import FUNCTION_WORDS, words

if TYPE_CHECKING:
    from onceward.search.embeddings import Embedder, Vectors

FORMAT = 2
"""The index's format version, which goes into its file name. Increase it when the tables, the
chunking or the splitting into words change, so that old indexes are rebuilt."""
CANDIDATES = 50

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, stamp TEXT NOT NULL, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, file TEXT, place TEXT, text TEXT, vector BLOB);
CREATE INDEX IF NOT EXISTS passages_by_file ON passages (file);
"""


class DocumentIndex:
    """Stores passages, and searches them by keyword and, given an embedder, by meaning.

    The methods block, and any thread may call them.
    """

    def __init__(self, path: Path, embedder: "Embedder | None") -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        try:
            self._db.executescript(_TABLES)
        except sqlite3.Error as error:
            self._db.close()
            raise ValueError(f"Its index cannot be opened: {error}. Delete {path}.") from None
        self._index = Index(db=self._db)
        self._embedder = embedder
        self._lock = threading.Lock()
        self._vectors: tuple[list[int], Vectors] | None = None

    def files(self) -> dict[str, tuple[str, str | None]]:
        """Return each indexed file's content hash, and the reason if it could not be read."""
        return {name: (stamp, why) for name, stamp, why in self._db.execute("SELECT * FROM files")}

    def has_passages(self, name: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM passages WHERE file = ? LIMIT 1", [name]))

    def put(self, name: str, stamp: str, found: Sequence[Section], problem: str | None) -> None:
        """Replace a file's passages. `stamp` is the hash of the file's content."""
        texts = [_indexed_text(name, *passage) for passage in found]
        vectors = self._embedder.vectors(texts) if self._embedder and texts else None
        with self._lock, self._db:
            self._remove(name)
            self._db.execute("INSERT INTO files VALUES (?, ?, ?)", (name, stamp, problem))
            for at, passage in enumerate(found):
                row = name, *passage, None if vectors is None else vectors[at].tobytes()
                added = self._db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", row)
                self._index.add(added.lastrowid or 0, texts[at])

    def remove(self, name: str) -> None:
        with self._lock, self._db:
            self._remove(name)

    def search(self, query: str, limit: int) -> list[Json]:
        """Return the `file`, `place` and `text` of the best passages, best first."""
        with self._lock:
            # A query of nothing but such words, as "May" or "IT" is, must mean them.
            ignored = FUNCTION_WORDS if {*words(query)} - FUNCTION_WORDS else frozenset()
            rankings = [[hit.position for hit in self._index.search(query, CANDIDATES, ignored)]]
            if self._embedder and (known := self._known_vectors()):
                rankings.append(
                    [known[0][i] for i in self._embedder.nearest(query, known[1], CANDIDATES)]
                )
            read = "SELECT file, place, text FROM passages WHERE id = ?"
            rows = [row for id in fused(rankings)[:limit] for row in self._db.execute(read, [id])]
        return [dict(zip(("file", "place", "text"), row, strict=True)) for row in rows]

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _remove(self, name: str) -> None:
        self._db.execute("DELETE FROM files WHERE name = ?", [name])
        gone = "DELETE FROM passages WHERE file = ? RETURNING id, place, text"
        for id, place, text in self._db.execute(gone, [name]).fetchall():
            self._index.remove(id, _indexed_text(name, place, text))
        self._vectors = None

    def _known_vectors(self) -> "tuple[list[int], Vectors] | None":
        import numpy as np

        if not self._vectors and (
            rows := self._db.execute("SELECT id, vector FROM passages").fetchall()
        ):
            ids, vectors = zip(*rows, strict=True)
            self._vectors = (
                list(ids),
                np.frombuffer(b"".join(vectors), np.float32).reshape(len(ids), -1),
            )
        return self._vectors


def _indexed_text(name: str, place: str, text: str) -> str:
    """Return the text to index for a passage, which includes its file's name and its headings."""
    return f"{Path(name).stem}: {place}\n{text}"
