"""A memory store as the engine sees it, and which of its records a request reaches."""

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
    store: str
    record: str
    user_id: str | None
    """Whose erasure takes the record with it."""
    session: str | None
    """Whose end does."""


class NamespaceSpec(NamedTuple):
    name: str
    value: str
    is_dynamic: bool

    @property
    def placeholders(self) -> list[str]:
        """What it reads from the context. Without braces, its whole value is one name."""
        names = _PLACEHOLDER.findall(self.value) or [self.value]
        return [_IDS.get(name, name) for name in names if self.is_dynamic]


@dataclass(frozen=True, kw_only=True)
class StoreSpec:
    name: str
    scope: Literal["user", "session", "application"]
    namespaces: tuple[NamespaceSpec, ...] = ()
    retention_ms: int | None = None
    """None keeps a record for as long as the session that last wrote it."""
    schema: Json | None = None
    """Enforced on every write."""

    def address(self, user_id: str | None, session_uid: str, context: Json) -> Address:
        """A ValueError says what the request lacks. A record is never shared for want of it."""
        names = [name for namespace in self.namespaces for name in namespace.placeholders]
        names += {"user": ["userId"], "session": ["sessionId"]}.get(self.scope, [])
        # The session's inner id, so that a session id that is used again inherits nothing.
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
        """A record as it is stored, or a ValueError."""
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
