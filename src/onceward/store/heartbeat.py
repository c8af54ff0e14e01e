"""Renewing the leases that this process holds, all in one transaction.

A runtime may be used from several event loops. A timer belongs to one loop, so each has its own.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from onceward._base.logs import log
from onceward._base.per_loop import PerLoop
from onceward.store.database import Database, Sql

Renew = Callable[[Sql, list[Any], int], None]
"""Extends the given leases of one kind by a number of milliseconds."""


@dataclass
class _Held:
    """The leases and the timer of one event loop."""

    leases: Counter[tuple[Renew, Any]] = field(default_factory=Counter)
    timer: asyncio.TimerHandle | None = None


class Heartbeat:
    """Renews leases three times in each `lease_ms`, ahead of all other writes."""

    def __init__(self, database: Database, lease_ms: int, kinds: Sequence[Renew]) -> None:
        """`kinds` are in the order in which other transactions lock their rows."""
        self.lease_ms = lease_ms
        self._database = database
        self._kinds = kinds
        self._loops = PerLoop(_Held)

    @contextmanager
    def renewing(self, kind: Renew, lease: object) -> Iterator[None]:
        """Keep renewing a lease until the block ends."""
        held, entry = self._loops.here(), (kind, lease)
        held.leases[entry] += 1
        self._schedule(held)
        try:
            yield
        finally:
            held.leases[entry] -= 1
            if held.leases[entry] <= 0:
                del held.leases[entry]

    def stop(self) -> None:
        """Renew nothing any more. A timer that still fires finds no work."""
        for held in self._loops.all():
            held.leases.clear()

    def _schedule(self, held: _Held) -> None:
        if not held.timer:
            held.timer = asyncio.get_running_loop().call_later(
                self.lease_ms / 3000, self._beat, held
            )

    def _beat(self, held: _Held) -> None:
        def renewed(renewal: "asyncio.Future[None]") -> None:
            if error := renewal.exception():
                log.warning("Leases could not be renewed. %s", error)
            held.timer = None
            self._schedule(held)

        if leases := list(held.leases):
            renew = partial(self._renew, leases=leases)
            renewal = self._database.write(renew, urgent=True, durable=False)
            renewal.add_done_callback(renewed)
        else:
            held.timer = None

    def _renew(self, sql: Sql, leases: list[tuple[Renew, Any]]) -> None:
        for renew in self._kinds:
            if own := [lease for kind, lease in leases if kind is renew]:
                renew(sql, own, self.lease_ms)
