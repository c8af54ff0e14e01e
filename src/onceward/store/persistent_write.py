"""Writes that must not be lost while the database is down, such as an effect's outcome."""

import asyncio
from collections.abc import Callable

from onceward._base import retry
from onceward.errors import OncewardError
from onceward.store.database import Database, Duplicate, Sql, T


async def write_until_stored(database: Database, work: Callable[[Sql], T]) -> T:
    """Repeat a write, with growing pauses of up to two seconds, until it commits."""
    pauses = retry.pauses(first=0.1, longest=2)
    while True:
        try:
            return await database.write(work)
        except (OncewardError, Duplicate):
            await asyncio.sleep(next(pauses))
