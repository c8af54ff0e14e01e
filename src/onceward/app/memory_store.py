"""Memory stores: what an app remembers, for whom, and for how long."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from onceward.app.base import AppModel, LenientEnum
from onceward.definition.memory_store import SESSION_META
from onceward.definition.settings import JsonSchema, Name

StoreType = Literal["hotpath", "persistent", "global"]
_NOT_IN_TEMPLATES = re.compile(r"[\s.\[\]{}]+")


class Scope(LenientEnum):
    """Who shares a record of a memory store."""

    USER_SPECIFIC = "USER_SPECIFIC"
    """Each user has one record, which all of that user's sessions share."""
    APPLICATION_WIDE = "APPLICATION_WIDE"
    """All users and sessions share one record."""
    SESSION_LEVEL = "SESSION_LEVEL"
    """Each session has one record, which is deleted with the session."""


class NamespaceType(LenientEnum):
    """Whether a namespace's value is read from the call's context, or is used as written."""

    DYNAMIC = "DYNAMIC"
    STATIC = "STATIC"


class RetentionPeriod(LenientEnum):
    """The unit of a retention policy. `MONTH` is 30 days."""

    SESSION = "SESSION"
    """A record is kept for as long as the session that last wrote it."""
    DAY = "DAY"
    WEEK = "WEEK"
    MONTH = "MONTH"


class Namespace(AppModel):
    """Divides a memory store further, so that each value of the namespace has its own records."""

    name: Name
    """The namespace's name, which is part of each record's key."""
    type: NamespaceType = NamespaceType.DYNAMIC
    """Whether `value` is read from the call's context (`DYNAMIC`) or is used as written."""
    value: Name
    """A fixed text, or a placeholder such as `{tenant}` that names a key of the call's context.

    `{user_id}`, `{session_id}` and `{app_id}` also work. If the context lacks the key, reading or
    writing the store fails.
    """
    description: str | None = None
    """A note for people who read the app's definition."""


class RetentionPolicy(AppModel):
    """How long a record is kept after its last write.

    `RetentionPolicy.SESSION`, `.DAY`, `.WEEK` and `.MONTH` are ready-made policies of one period.
    """

    model_config = ConfigDict(frozen=True)

    SESSION: ClassVar["RetentionPolicy"]
    DAY: ClassVar["RetentionPolicy"]
    WEEK: ClassVar["RetentionPolicy"]
    MONTH: ClassVar["RetentionPolicy"]

    type: RetentionPeriod
    """The unit of time."""
    value: Annotated[int, Field(ge=1, le=36_500)] = 1
    """The number of units. It is ignored for `SESSION`."""

    @model_validator(mode="before")
    @classmethod
    def _one_period(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given


# `model_construct` skips validation, so that importing this module does not build a validator.
for _period in RetentionPeriod:
    setattr(RetentionPolicy, _period, RetentionPolicy.model_construct(type=_period, value=1))


def _fits_templates(name: str) -> str:
    if name == SESSION_META:
        raise ValueError(f"{SESSION_META} is the built-in store")
    if _NOT_IN_TEMPLATES.search(name):
        raise ValueError("write it without spaces, dots, brackets or braces")
    return name


class MemoryStore(AppModel):
    """A store that holds one JSON record for each user, for each session, or for the whole app."""

    name: Name
    """The name that is shown to people."""
    technical_name: Annotated[Name, AfterValidator(_fits_templates)] = ""
    """The name that code and prompt templates use. It has no spaces, dots, brackets or braces.

    The default is `name` if that is of this form, and else as `User Notes` gives `user_notes`.
    """
    type: StoreType = "persistent"
    """A label only. All three types are equally durable."""
    description: str | None = None
    """A note on what the store holds."""
    schema_definition: JsonSchema = Field(default={"type": "object"})
    """The JSON Schema of a record. It is enforced only if `strict_schema` is true."""
    strict_schema: bool = False
    """Whether to refuse a write after which the record would break `schema_definition`."""
    namespaces: list[Namespace] = Field(default=[])
    """Further divisions of the store, such as one for each tenant."""
    scope: Scope = Scope.SESSION_LEVEL
    """Who shares a record."""
    retention_policy: RetentionPolicy = Field(default_factory=lambda: RetentionPolicy.MONTH)
    """How long a record is kept after its last write.

    By default, a session's record lasts as long as its session, and any other for a month.
    """

    @model_validator(mode="before")
    @classmethod
    def _derive_technical_name(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() & {"technical_name", "technicalName"}:
            return given
        parts = _NOT_IN_TEMPLATES.split(str(given.get("name", "store")))
        derived = "_".join(filter(None, parts))
        return given | {"technical_name": derived.lower() if len(parts) > 1 else derived}

    @model_validator(mode="after")
    def _ends_with_its_session(self) -> Self:
        if self.scope is Scope.SESSION_LEVEL and "retention_policy" not in self.model_fields_set:
            self.retention_policy = RetentionPolicy.SESSION
        return self
