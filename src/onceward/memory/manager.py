"""The interface through which tools and custom agents read and write memory stores."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from onceward._base import json_path
from onceward._base.json_values import Json, plain
from onceward.context import CallContext
from onceward.definition.memory_store import SESSION_META
from onceward.errors import OncewardError

Projections = Mapping[str, int]


@dataclass(frozen=True)
class MemoryResult:
    """The result of a memory operation that reports failure without raising.

    Attributes:
        success: Whether the operation worked.
        data: The record that was read or written, or None if there is none.
        error: What went wrong, if `success` is False.
    """

    success: bool
    data: Json | None = None
    error: str | None = None


class MemoryManager:
    """Reads and writes the records that belong to the request's user, session or app.

    `get`, `update` and `delete` raise on a failure. The `_content` methods log a warning instead,
    and return a `MemoryResult` that says what went wrong.
    """

    def __init__(self, scope: CallContext) -> None:
        self._scope = scope
        self._memory = scope.request.services.memory

    async def get(self, store: str) -> Json:
        """Return a store's record, which is empty if there is none yet.

        Raises:
            ValueError: If there is no such store, or the request lacks an id that it needs.
            OncewardError: If the database is unavailable.
        """
        return await self._read(store, {}) or {}

    async def update(self, store: str, fields: Mapping[str, Any]) -> Json:
        """Replace these top-level fields of a store's record, atomically, and return the record.

        Raises what `get` does, and a ValueError if the record would break a strict schema.
        """
        return await self._write(store, fields)

    async def delete(self, store: str) -> None:
        """Delete a store's record. Raises what `get` does."""
        await self._memory.delete(store, self._scope)

    async def get_content(
        self, store_name: str, projections: Projections | None = None
    ) -> MemoryResult:
        """Read a store's record.

        Args:
            store_name: The store's technical name.
            projections: Dotted field paths, each with 1 or 0. If any has 1, only those fields are
                returned. Fields with 0 are left out.

        Returns:
            A result whose `data` is the record, or None if there is no record yet.
        """
        return await self._result(self._read(store_name, projections or {}))

    async def set_content(self, store_name: str, content: Mapping[str, Any]) -> MemoryResult:
        """Replace some top-level fields of a store's record, atomically, and keep the others.

        Args:
            store_name: The store's technical name.
            content: The fields to write. The record is created if there is none.

        Returns:
            A result whose `data` is the whole record after the write.
        """
        return await self._result(self._write(store_name, content))

    async def delete_content(self, store_name: str) -> MemoryResult:
        """Delete a store's record, and return a result that says whether that worked."""
        return await self._result(self._memory.delete(store_name, self._scope))

    async def _read(self, store: str, projections: Projections) -> Json | None:
        if not isinstance(projections, Mapping) or any(
            v not in (0, 1) for v in projections.values()
        ):
            raise ValueError('Projections are a dict such as {"name": 1} or {"address.city": 0}.')
        record = await self._memory.get(store, self._scope)
        marks = {tuple(str(path).split(".")): mark for path, mark in projections.items()}
        if store == SESSION_META and record and any(k[0] == "metadata" and marks[k] for k in marks):
            record = {"metadata": record} | record  # as in prompts, a path may start with that
        if wanted := [keys for keys, mark in marks.items() if mark]:
            record = json_path.only(record, wanted)
        for keys in (keys for keys, mark in marks.items() if not mark):
            record = json_path.omit(record, keys)
        return record

    async def _write(self, store: str, content: object) -> Json:
        if not isinstance(fields := plain(content), dict):
            raise ValueError(f"A record of {store} must be a dict, not {type(content).__name__}.")
        return await self._memory.merge(store, fields, self._scope)

    async def _result(self, work: Awaitable[Json | None]) -> MemoryResult:
        try:
            return MemoryResult(True, await work)
        except (ValueError, OncewardError) as error:
            self._scope.log("memory", "WARNING", str(error))
            return MemoryResult(False, error=self._scope.request.mask(str(error)))


class MemoryStoreManager:
    """A `MemoryManager` for one store. It holds nothing open, so `async with` is optional."""

    def __init__(self, memory: MemoryManager, store_name: str) -> None:
        self._memory = memory
        self._name = store_name

    async def get(self, projections: Projections | None = None) -> Json | None:
        """Return the record, or None if there is none or it could not be read.

        `projections` selects fields, as in `MemoryManager.get_content`.
        """
        return (await self._memory.get_content(self._name, projections)).data

    async def set(self, content: Mapping[str, Any]) -> MemoryResult:
        """Replace these top-level fields of the record, as `MemoryManager.set_content` does."""
        return await self._memory.set_content(self._name, content)

    async def delete(self) -> MemoryResult:
        """Delete the record, and return a result that says whether that worked."""
        return await self._memory.delete_content(self._name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None
