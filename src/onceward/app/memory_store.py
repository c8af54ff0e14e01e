"""What an app remembers, for whom, and for how long."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from onceward.app.base import AppModel, LenientEnum
from onceward.definition.memory_store import SESSION_META
from onceward.definition.settings import JsonSchema, Name

StoreType = Literal["hotpath", "persistent", "global"]


class Scope(LenientEnum):
    USER_SPECIFIC = "USER_SPECIFIC"
    APPLICATION_WIDE = "APPLICATION_WIDE"
    SESSION_LEVEL = "SESSION_LEVEL"


class NamespaceType(LenientEnum):
    DYNAMIC = "DYNAMIC"
    STATIC = "STATIC"


class RetentionPeriod(LenientEnum):
    SESSION = "SESSION"
    DAY = "DAY"
    WEEK = "WEEK"
    MONTH = "MONTH"


class Namespace(AppModel):
    """Divides a store further. A dynamic value, such as `{tenant}`, is read from the context."""

    name: Name
    type: NamespaceType = NamespaceType.DYNAMIC
    value: Name
    description: str | None = None


class RetentionPolicy(AppModel):
    """So many periods from a record's last write."""

    model_config = ConfigDict(frozen=True)

    SESSION: ClassVar["RetentionPolicy"]
    DAY: ClassVar["RetentionPolicy"]
    WEEK: ClassVar["RetentionPolicy"]
    MONTH: ClassVar["RetentionPolicy"]

    type: RetentionPeriod
    value: Annotated[int, Field(ge=1, le=36_500)] = 1

    @model_validator(mode="before")
    @classmethod
    def _one_period(cls, given: Any) -> Any:
        return {"type": given} if isinstance(given, str) else given


for _period in RetentionPeriod:  # unvalidated, so that importing builds no validator
    setattr(RetentionPolicy, _period, RetentionPolicy.model_construct(type=_period, value=1))


def _fits_templates(name: str) -> str:
    if name == SESSION_META:
        raise ValueError(f"{SESSION_META} is the built-in store")
    if any(character.isspace() or character in ".[]{}" for character in name):
        raise ValueError("write it without spaces, dots, brackets or braces")
    return name


class MemoryStore(AppModel):
    name: Name
    technical_name: Annotated[Name, AfterValidator(_fits_templates)]
    """What code and templates call it."""
    type: StoreType = "persistent"
    """A label. All three are equally durable."""
    description: str | None = None
    schema_definition: JsonSchema
    strict_schema: bool = False
    namespaces: list[Namespace] = Field(default=[])
    scope: Scope
    retention_policy: RetentionPolicy
