"""Full-text ranking on an FTS5 index, for text in any script."""

import re
import sqlite3
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MAX_TERMS = 256
"""How many distinct words of a query are searched for. Later words are ignored."""

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul do not put a space between all words.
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
"""A longer stop list for searching prose. The extra words can matter in a tool's name."""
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
        row = position, " ".join(words(text))
        self._db.execute("INSERT INTO texts (rowid, text) VALUES (?, ?)", row)

    def remove(self, position: int, text: str) -> None:
        """Remove a text. The index keeps no copy, so `text` must be exactly what was added."""
        row = position, " ".join(words(text))
        self._db.execute("INSERT INTO texts (texts, rowid, text) VALUES ('delete', ?, ?)", row)

    def search(self, query: str, limit: int, ignored: frozenset[str] = _STOP_WORDS) -> list[Hit]:
        """Return up to `limit` texts that contain a query word not in `ignored`, best first."""
        terms = (word for word in words(query) if word not in ignored)
        if not (distinct := list(dict.fromkeys(terms))[:MAX_TERMS]):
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


def words(text: str) -> list[str]:
    """Return the case-folded search terms of a text.

    The terms are its words, the parts of its camelCase identifiers, and overlapping character pairs
    for scripts that do not separate words with spaces.
    """
    spaced = _UNSPACED.sub(_character_pairs, unicodedata.normalize("NFKC", text))
    found = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in spaced).split()
    parts = [
        part
        for word in found
        if _CAMEL_CASE_BOUNDARY.search(word)
        for part in _CAMEL_CASE_BOUNDARY.split(word)
    ]
    return [word.casefold() for word in (*found, *parts)]


def _character_pairs(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][i : i + 2] for i in range(max(1, len(run[0]) - 1)))} "
