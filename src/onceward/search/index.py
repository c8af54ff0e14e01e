"""Full-text ranking on an FTS5 index, for text in any script."""

import re
import sqlite3
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MAX_TERMS = 256
"""Distinct words of a query that count. The rest of a very long message is not searched."""

_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: a space there does not mark each word.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the and or but of to in on at for from with by is are was be am do does it this that "
        "i me my we our you your what which how can could would will like want please s",
    )
)
FUNCTION_WORDS = _STOP_WORDS | frozenset(
    re.findall(
        r"\w+",
        "about after again all also any as because been before being both did doing during each "
        "had has have having he her here him his if into its just may might more most much must "
        "down off out over under up "
        "no nor not only other own same shall she should so some such t than their them then "
        "there these they those through too until us very were when where while who whom why",
    )
)
"""More that say nothing in prose, though they can in the name of a tool."""
_TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'"


class Hit(NamedTuple):
    position: int
    score: float


class Index:
    def __init__(self, texts: Iterable[str] = (), db: sqlite3.Connection | None = None) -> None:
        """It is kept in memory, unless it is given a database to share."""
        self._db = db or sqlite3.connect(":memory:", check_same_thread=False)
        if not db:
            weakref.finalize(self, self._db.close)
        columns = f"""text, content='', tokenize="{_TOKENIZER}\""""
        with self._db:
            self._db.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5({columns})")
            for position, text in enumerate(texts):
                self.add(position, text)

    def add(self, position: int, text: str) -> None:
        row = position, " ".join(words(text))
        self._db.execute("INSERT INTO texts (rowid, text) VALUES (?, ?)", row)

    def remove(self, position: int, text: str) -> None:
        """The index keeps no text, so it must be told what was added."""
        row = position, " ".join(words(text))
        self._db.execute("INSERT INTO texts (texts, rowid, text) VALUES ('delete', ?, ?)", row)

    def search(self, query: str, limit: int, ignored: frozenset[str] = _STOP_WORDS) -> list[Hit]:
        """The texts that hold any telling word of the query, best first by BM25."""
        terms = (word for word in words(query) if word not in ignored)
        if not (distinct := list(dict.fromkeys(terms))[:MAX_TERMS]):
            return []
        rows = self._db.execute(
            "SELECT rowid, -bm25(texts) FROM texts WHERE texts MATCH ? ORDER BY 2 DESC, 1 LIMIT ?",
            [" OR ".join(f'"{term}"' for term in distinct), limit],
        )
        return [Hit(*row) for row in rows]


def fused(rankings: Iterable[Iterable[int]]) -> list[int]:
    """Several rankings as one, by reciprocal rank with its usual constant."""
    scores: Counter[int] = Counter()
    for ranking in rankings:
        scores.update({item: 10**9 // (60 + rank) for rank, item in enumerate(ranking, 1)})
    return [item for item, _ in scores.most_common()]


def words(text: str) -> list[str]:
    """What a text is searched by: its words, the parts of its identifiers, or character pairs."""
    spaced = _UNSPACED.sub(_pairs, unicodedata.normalize("NFKC", text))
    found = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in spaced).split()
    parts = [part for word in found if _HUMP.search(word) for part in _HUMP.split(word)]
    return [word.casefold() for word in (*found, *parts)]


def _pairs(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][i : i + 2] for i in range(max(1, len(run[0]) - 1)))} "
