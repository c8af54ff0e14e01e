"""Finds sessions by what was said in them, and by their bindings.

The index is a table of hashed terms in the sessions' own database, so every replica has it, and a
session's terms are deleted with it. No turn waits for it: the worker indexes what is new, and a
search does the same first.
"""

import asyncio
import hashlib
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from onceward._base.json_values import as_text, dumps
from onceward.errors import input_error
from onceward.ledger.worker import Job
from onceward.search.words import words
from onceward.session import events
from onceward.session.transcript import message_of
from onceward.store import journal
from onceward.store.database import HERE, Sql
from onceward.turn.engine import Engine

EVERY_SECONDS = 10.0
BATCH_EVENTS = 1000
CATCH_UP_SECONDS = 1.0
"""How long a search spends on indexing before it answers from what has been indexed."""
MAX_TERMS = 16

_INDEXED_KINDS = ("UserSaid", "Answered", "StaffSaid", "TurnEnded", "Bound")


class _Unindexed(NamedTuple):
    uid: str
    entries: list[journal.Entry]


class SessionSearch:
    """Keeps the index, as a source of the worker, and turns a query into its terms."""

    def __init__(self, engine: Engine) -> None:
        self._database = engine.database
        self._prefix = f"{engine.definition.app_id}\0{engine.definition.environment}\0"
        self._next_at = time.monotonic() + EVERY_SECONDS

    def terms(self, text: str | None, bound: Collection[str]) -> list[int]:
        """Return the terms that a session must all have, with those likely to be rare first.

        Each of `bound` is a binding's value, or `NAME=VALUE`.
        """
        found = sorted(set(words(text or "")), key=lambda word: (-len(word), word))
        if text and not found:
            raise input_error("q has no letters or digits to search for.")
        if len(wanted := [*(f"={each}" for each in bound), *found]) > MAX_TERMS:
            raise input_error(f"A search can have {MAX_TERMS} words and bound values at most.")
        return [self._hash(each) for each in wanted]

    async def catch_up(self) -> bool:
        """Index what is new, for a short while. Return whether the index is then complete."""
        give_up = time.monotonic() + CATCH_UP_SECONDS
        while (has_more := await self._index_some()) and time.monotonic() < give_up:
            pass
        return not has_more

    async def take(self, most: int, running: Collection[str]) -> Mapping[str, Job] | None:
        async def index() -> None:
            self._next_at = time.monotonic() + EVERY_SECONDS
            if await self._index_some():
                self._next_at = 0

        return None if running or time.monotonic() < self._next_at else {"the index": index}

    async def _index_some(self) -> bool:
        """Index one batch, and return whether more may be left."""
        if not (batch := await self._database.read(_unindexed)):
            return False
        terms = await asyncio.to_thread(lambda: {uid: self._terms_in(each) for uid, each in batch})
        is_stored = await self._database.write(lambda sql: _store(sql, batch, terms))
        return not is_stored or sum(len(each.entries) for each in batch) >= BATCH_EVENTS

    def _terms_in(self, entries: list[journal.Entry]) -> set[int]:
        found: set[str] = set()
        for entry in (each for each in entries if each.kind in _INDEXED_KINDS):
            with suppress(ValueError):  # A damaged event is reported when its session is read.
                found.update(_terms_of(events.decode(entry.kind, entry.version, entry.data)))
        return {self._hash(term) for term in found}

    def _hash(self, term: str) -> int:
        hashed = hashlib.blake2b((self._prefix + term).encode(errors="replace"), digest_size=8)
        return int.from_bytes(hashed.digest(), signed=True)


def _unindexed(sql: Sql) -> list[_Unindexed]:
    """Return a batch of events that are not indexed, from the newest sessions first."""
    query = f"""SELECT uid, indexed_seq FROM onceward_sessions
        WHERE {HERE} AND indexed_seq < seq ORDER BY created_at DESC LIMIT {BATCH_EVENTS}"""
    batch, room = [], BATCH_EVENTS
    for uid, after in sql.all(query):
        if room and (entries := journal.entries(sql, uid, after, room)):
            batch.append(_Unindexed(uid, entries))
            room -= len(entries)
    return batch


def _store(sql: Sql, batch: list[_Unindexed], terms: Mapping[str, set[int]]) -> bool:
    """Store a batch's terms, and return whether no session had to be left for later.

    This never waits for a session. It holds the rows of many, so a wait would stall their turns,
    and could deadlock with the renewal of their leases.
    """
    lock = "SELECT uid FROM onceward_sessions WHERE uid IN LIST(:uids) UNLESS_LOCKED"
    held = {uid for (uid,) in sql.all(lock, uids=dumps(list(terms)))}
    sql.change_each(
        # Without a WHERE, SQLite would read ON as the start of a join's condition.
        """INSERT INTO onceward_terms SELECT CAST(value AS BIGINT), :uid FROM LIST(:terms)
        WHERE true ON CONFLICT DO NOTHING""",
        ({"uid": uid, "terms": dumps(list(map(str, terms[uid])))} for uid in held if terms[uid]),
    )
    sql.change_each(
        "UPDATE onceward_sessions SET indexed_seq = :seq WHERE uid = :uid AND indexed_seq < :seq",
        ({"uid": uid, "seq": entries[-1].seq} for uid, entries in batch if uid in held),
    )
    return len(held) == len(batch)


def _terms_of(event: events.Event) -> Iterator[str]:
    if isinstance(event, events.Bound):
        for name, value in event.values.items():
            yield from (f"={as_text(value)}", f"={name}={as_text(value)}")
    elif message := message_of(event):
        yield from words(message["content"])
