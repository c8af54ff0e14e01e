"""The folded states of recent sessions, so that a turn seldom has to read its journal."""

import threading
from collections import OrderedDict

from onceward.session.journal import Folded

MAX_BYTES = 64 * 2**20
"""About how much memory one app's cached states may take."""

Key = tuple[str, str | None]
"""A session's id, and its user's."""


class StateCache:
    """Drops the states that were used longest ago. Any thread's event loop may use it."""

    def __init__(self) -> None:
        self._states: OrderedDict[Key, tuple[Folded, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.RLock()

    def take(self, key: Key) -> Folded | None:
        """Remove a session's state and return it, if it is here."""
        with self._lock:
            folded, size = self._states.pop(key, (None, 0))
            self._bytes -= size
            return folded

    def put(self, key: Key, folded: Folded) -> None:
        size = folded.state.memory_size
        with self._lock:
            self.take(key)
            self._states[key] = folded, size
            self._bytes += size
            while self._bytes > MAX_BYTES:
                self.take(next(iter(self._states)))

    def evict(self, uids: set[str]) -> None:
        with self._lock:
            for key in [key for key, (folded, _) in self._states.items() if folded.uid in uids]:
                self.take(key)

    def clear(self) -> None:
        with self._lock:
            self._states.clear()
            self._bytes = 0
