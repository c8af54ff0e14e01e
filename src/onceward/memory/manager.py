"""Memory stores, as the code of one request reaches them."""

from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from onceward._base import json_path
from onceward._base.json_values import Json, plain
from onceward.context import CallContext
from onceward.errors import OncewardError

Projections = Mapping[str, int]


@dataclass(frozen=True)
class MemoryResult:
    success: bool
    data: Json | None = None
    """The record, if there is one."""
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
        """Read the record: only the fields marked 1, and none of those marked 0."""
        return await self._result(self._read(store_name, projections or {}))

    async def set_content(self, store_name: str, content: Mapping[str, Any]) -> MemoryResult:
        """Replace these top-level fields of the record, atomically, and keep its others."""
        return await self._result(self._write(store_name, content))

    async def delete_content(self, store_name: str) -> MemoryResult:
        return await self._result(self._memory.delete(store_name, self._scope))

    async def _read(self, store: str, projections: Projections) -> Json | None:
        if not isinstance(projections, Mapping) or any(
            v not in (0, 1) for v in projections.values()
        ):
            raise ValueError('Projections are a dict such as {"name": 1} or {"address.city": 0}.')
        record = await self._memory.get(store, self._scope)
        marks = {tuple(str(path).split(".")): mark for path, mark in projections.items()}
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
    """One store. It holds nothing open, so `async with` is optional."""

    def __init__(self, memory: MemoryManager, store_name: str) -> None:
        self._memory = memory
        self._name = store_name

    async def get(self, projections: Projections | None = None) -> Json | None:
        return (await self._memory.get_content(self._name, projections)).data

    async def set(self, content: Mapping[str, Any]) -> MemoryResult:
        return await self._memory.set_content(self._name, content)

    async def delete(self) -> MemoryResult:
        return await self._memory.delete_content(self._name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        return None
