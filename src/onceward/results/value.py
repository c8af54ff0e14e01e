"""What all returned values share: their base class, and the form of an error."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward.errors import ErrorCode


class Value(BaseModel):
    """The base of the immutable values that calls return."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def to_dict(self) -> Json:
        """Return the value as JSON-compatible data, with camelCase keys and ISO 8601 times."""
        return self.model_dump(mode="json", by_alias=True)


class Error(Value):
    """Why a call or an action failed."""

    code: ErrorCode
    """A stable code for programs to test."""
    message: str
    """An explanation for people to read."""
    details: Json = Field(default_factory=dict)
    """Further facts that depend on the code, such as the fields that were invalid."""
