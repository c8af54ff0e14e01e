"""Splits text in any script into the terms by which it is indexed and searched."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial

STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an the and or but of to in on at for from with by is are was be am do does it this that "
        "i me my we our you your what which how can could would will like want please s",
    )
)
FUNCTION_WORDS = STOP_WORDS | frozenset(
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


def _when_needed(pattern: str) -> Callable[[], re.Pattern[str]]:
    """Put off compiling a pattern. Those with wide ranges would slow down every import."""
    return cache(partial(re.compile, pattern))


_CAMEL_CASE_BOUNDARY = _when_needed(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_HAN = "\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul do not put a space between all words.
_RUNNING = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff{_HAN}"
_UNSPACED = _when_needed(f"[{_RUNNING}]+(?:\\n[{_RUNNING}]+)*|[\uac00-\ud7af]+")
_WORD_BY_ITSELF = _when_needed(f"[{_HAN}]|^[\uac00-\ud7af]")
_HYPHEN = r"[-\u2010\u2011](?:[ \t]*\n[ \t]*)?"
_HYPHENATED = _when_needed(rf"\b[^\W\d_]++(?:{_HYPHEN}[^\W\d_]++)+")
_ESCAPE = _when_needed(r"\\u([0-9a-fA-F]{4})")
# Soft hyphens, joiners and direction marks; and the accents of Latin, Greek, Cyrillic, Hebrew and
# Arabic, which people leave out. In other scripts a mark is part of a letter.
_IGNORED = _when_needed(
    "(?:\u00ad\\n)|[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff\u0300-\u036f"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670]"
)
_PLAINER = str.maketrans(
    dict(zip("øłđðħı\u0671\u06cc\u0649\u06a9", "olddhi\u0627\u064a\u064a\u0643", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | {chr(zero + digit): str(digit) for zero in (0x660, 0x6F0, 0x966) for digit in range(10)}
)


def terms(text: str) -> list[str]:
    """Return what a text is indexed or searched by: its words, and each hyphenated one as one."""
    joined = (re.sub(_HYPHEN, "", word) for word in _HYPHENATED().findall(_plain(text)))
    return [*words(text), *words(" ".join(joined))]


def words(text: str) -> list[str]:
    """Return the words of a text and the parts of its camelCase ones, without case or accents.

    A script that puts no space between words gives overlapping pairs of characters.
    """
    spaced = _UNSPACED().sub(_character_pairs, _plain(text))
    found = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in spaced).split()
    parts = [
        part
        for word in found
        if _CAMEL_CASE_BOUNDARY().search(word)
        for part in _CAMEL_CASE_BOUNDARY().split(word)
    ]
    return [word.casefold().translate(_PLAINER) for word in (*found, *parts)]


def _plain(text: str) -> str:
    text = _ESCAPE().sub(lambda found: chr(int(found[1], 16)), html.unescape(text))
    return unicodedata.normalize("NFC", _IGNORED().sub("", unicodedata.normalize("NFKD", text)))


def _character_pairs(found: re.Match[str]) -> str:
    run = found[0].replace("\n", "")
    pairs = [run[at : at + 2] for at in range(len(run) - 1)]
    return f" {' '.join([*pairs, *_WORD_BY_ITSELF().findall(run)]) or run} "
