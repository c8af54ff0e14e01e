"""A memory store as the runtime sees it, and which of its records a request can reach."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onceward._base import json_path
from onceward._base.json_values import Json, digest, dumps
from onceward._base.schemas import Schema

SESSION_META = "sessionMeta"
MAX_RECORD_BYTES = 1024 * 1024

_PLACEHOLDER = re.compile(r"\{+\s*([^{}\s]+)\s*\}+")
_IDS = {"user_id": "userId", "session_id": "sessionId", "app_id": "appId"}


class Address(NamedTuple):
    """Identifies one record of a store, and says when it is to be deleted."""

    store: str
    record: str
    user_id: str | None
    """The user whose erasure deletes the record, if any."""
    session: str | None
    """The `uid` of the session whose end deletes the record, if any."""


class NamespaceSpec(NamedTuple):
    """One part of a record's key. A dynamic one is filled from the request's context."""

    name: str
    value: str
    is_dynamic: bool

    @property
    def placeholders(self) -> list[str]:
        """The names that are read from the context. A value without braces is one name."""
        names = _PLACEHOLDER.findall(self.value) or [self.value]
        return [_IDS.get(name, name) for name in names if self.is_dynamic]


@dataclass(frozen=True, kw_only=True)
class StoreSpec:
    """A memory store, which has one record for each user, session or app, in each namespace."""

    name: str
    scope: Literal["user", "session", "application"]
    namespaces: tuple[NamespaceSpec, ...] = ()
    retention_ms: int | None = None
    """How long a record is kept. With None, it lasts as long as the session that last wrote it."""
    schema: Json | None = None
    """A JSON Schema that is enforced on every write."""

    def address(self, user_id: str | None, session_uid: str, context: Json) -> Address:
        """Return the address of the record that a request reaches.

        Raises:
            ValueError: If the request lacks an id that the store needs. Falling back to a shared
                record would show one user's data to another.
        """
        names = [name for namespace in self.namespaces for name in namespace.placeholders]
        names += {"user": ["userId"], "session": ["sessionId"]}.get(self.scope, [])
        # Use the session's uid, so that a new session with a reused id inherits nothing.
        ours = {"userId": user_id, "sessionId": session_uid}
        values = {
            name: ours[name] if name in ours else json_path.read(name, context) for name in names
        }
        for name in (name for name, value in values.items() if value in (None, "")):
            lack = "a user_id" if name == "userId" else f"{name} in the context"
            raise ValueError(f"The store {self.name} needs {lack}, and this request has none.")
        is_fleeting = "sessionId" in values or self.retention_ms is None
        record = digest(self.scope, sorted(map(list, self.namespaces)), values)
        return Address(
            self.name, record, values.get("userId"), session_uid if is_fleeting else None
        )

    def checked(self, record: Any) -> str:
        """Return a record as JSON text. Raise `ValueError` if it is too large or invalid."""
        if len((text := dumps(record)).encode()) > MAX_RECORD_BYTES:
            raise ValueError(
                f"A record of {self.name} can be {MAX_RECORD_BYTES // 2**20} MB at most."
            )
        if self._validator and (problems := self._validator.problems(record)):
            reasons = "; ".join(map(str, problems[:5]))
            raise ValueError(f"The record would break the schema of {self.name}: {reasons}")
        return text

    @cached_property
    def _validator(self) -> Schema | None:
        return Schema(self.schema) if self.schema else None
