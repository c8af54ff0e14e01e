"""Full-text ranking on an FTS5 index, for text in any script."""

import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from onceward.search.words import STOP_WORDS, terms

MAX_TERMS = 256
"""How many distinct words of a query are searched for. Later words are ignored."""

_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"


class Hit(NamedTuple):
    """A search result: the text's position in the index and its BM25 score. Higher is better."""

    position: int
    score: float


class Index:
    """A full-text index of texts that are identified by integer positions."""

    def __init__(self, texts: Iterable[str] = (), db: sqlite3.Connection | None = None) -> None:
        """Index `texts` at positions from 0. The index lives in `db`, or else in memory."""
        self._db = db or sqlite3.connect(":memory:", check_same_thread=False)
        if not db:
            weakref.finalize(self, self._db.close)
        columns = f"""text, content='', tokenize="{_TOKENIZER}\""""
        with self._db:
            self._db.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5({columns})")
            for position, text in enumerate(texts):
                self.add(position, text)

    def add(self, position: int, text: str) -> None:
        row = position, " ".join(terms(text))
        self._db.execute("INSERT INTO texts (rowid, text) VALUES (?, ?)", row)

    def remove(self, position: int, text: str) -> None:
        """Remove a text. The index keeps no copy, so `text` must be exactly what was added."""
        row = position, " ".join(terms(text))
        self._db.execute("INSERT INTO texts (texts, rowid, text) VALUES ('delete', ?, ?)", row)

    def search(self, query: str, limit: int, ignored: frozenset[str] = STOP_WORDS) -> list[Hit]:
        """Return up to `limit` texts that contain a query word not in `ignored`, best first."""
        wanted = (word for word in terms(query) if word not in ignored)
        if not (distinct := list(dict.fromkeys(wanted))[:MAX_TERMS]):
            return []
        rows = self._db.execute(
            "SELECT rowid, -bm25(texts) FROM texts WHERE texts MATCH ? ORDER BY 2 DESC, 1 LIMIT ?",
            [" OR ".join(f'"{term}"' for term in distinct), limit],
        )
        return [Hit(*row) for row in rows]


def fused(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Merge rankings into one by reciprocal rank fusion, with the usual constant of 60."""
    scores: Counter[int] = Counter()
    for ranking in rankings:
        scores.update({item: 10**9 // (60 + rank) for rank, item in enumerate(ranking, 1)})
    return [item for item, _ in scores.most_common()]
