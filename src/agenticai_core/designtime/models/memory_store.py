"""A second import path for `onceward.app.memory_store`, with its builders."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward._base.json_values import Json
from onceward.app.memory_store import (
    MemoryStore,
    Namespace,
    NamespaceType,
    RetentionPeriod,
    RetentionPolicy,
    Scope,
    StoreType,
)

__all__ = [
    "MemoryRegistry",
    "MemoryStore",
    "MemoryStoreBuilder",
    "Namespace",
    "NamespaceType",
    "RetentionPeriod",
    "RetentionPolicy",
    "Scope",
]

Scope.USER = Scope.USER_SPECIFIC  # type: ignore[attr-defined]
Scope.SESSION = Scope.SESSION_LEVEL  # type: ignore[attr-defined]

MemoryRegistry: dict[str, MemoryStore] = {}
"""A place for a program to keep its stores by name. An app has only the stores that it lists."""


class MemoryStoreBuilder(Builder):
    """Collects the arguments for `MemoryStore(**builder.build())`."""

    set_name = Sets[str]()
    set_technical_name = Sets[str]()
    set_type = Sets[StoreType]()
    set_description = Sets[str]()
    set_schema_definition = Sets[Json]()
    set_strict_schema = Sets[bool]()
    set_namespaces = Sets[list[Namespace]]()
    set_namespace = Adds[Namespace]("namespaces")
    set_scope = Sets[Scope | str]()
    set_retention_policy = Sets[RetentionPolicy]()
