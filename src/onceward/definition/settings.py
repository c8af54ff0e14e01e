"""An app's limits, in the one shape that `config.yml` and `App` share."""

from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, ConfigDict, Field, JsonValue

from onceward._base.clock import zone
from onceward._base.json_values import Json
from onceward._base.schemas import Schema
from onceward._base.strict_model import StrictModel
from onceward._base.suggestions import unknown_name
from onceward.llm.profiles import checked_overrides


def _zone(name: str) -> str:
    try:
        return str(zone(name))
    except (KeyError, ValueError, OSError):
        raise ValueError(unknown_name("time zone", name, available_timezones())) from None


TimeZone = Annotated[str, AfterValidator(_zone)]
Name = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]+$")]
Count = Annotated[int, Field(ge=1, le=2**31 - 1, strict=True)]
Milliseconds = Annotated[int, Field(ge=1, le=100 * 365 * 86_400_000)]


def _schema(schema: Json) -> Json:
    Schema(schema)
    return schema


def _profile(overrides: Json) -> Json:
    checked_overrides(overrides)
    return overrides


JsonSchema = Annotated[dict[str, JsonValue], AfterValidator(_schema)]
ProfileOverrides = Annotated[dict[str, JsonValue], AfterValidator(_profile)]
Version = Annotated[int, Field(strict=True)] | Name
Repairs = Annotated[int, Field(ge=0, le=10)]


class Declared(StrictModel):
    """Something that a developer writes down. A mistyped key is refused, not ignored."""

    model_config = ConfigDict(frozen=True)


class SessionSettings(Declared):
    ttl_ms: Milliseconds = Field(
        default=30 * 86_400_000, description="How long an idle session is kept."
    )
    max_history_messages: Count = Field(
        default=200, description="Messages that the model is shown."
    )
    max_history_tokens: Count = Field(
        default=100_000, description="The size of a request to the model, at 4 bytes a token."
    )
    summarize: bool = Field(
        default=False, description="Have the model summarise old messages before they are dropped."
    )
    max_steps: Count = Field(default=40, description="Model calls in one turn.")
    lease_ms: Milliseconds = Field(
        default=10_000, description="How long a dead worker holds a session."
    )
    wait_ms: Milliseconds = Field(
        default=30_000, description="How long a call waits for a busy session."
    )


class EffectSettings(Declared):
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = Field(
        default=None,
        description="How long a settled action keeps its details. Without this, they are kept.",
    )


class RoutingSettings(Declared):
    candidate_limit: Count = Field(default=20, description="Tools offered to the model at once.")


class RateLimits(Declared):
    """For each user, or each session that has none. A limit that is not set does not apply."""

    messages: Count | None = None
    ai_calls: Count | None = None
    tool_calls: Count | None = None
    window_ms: Milliseconds = 60_000


class AttachmentLimits(Declared):
    """For one message."""

    enabled: bool = True
    max_file_count: Count = 10
    max_file_size: float = 25
    """Megabytes."""
    max_tokens: Count = 50_000
    supported_types: tuple[str, ...] | None = None


class Price(Declared):
    """For a million tokens, in whichever currency the budgets are."""

    input: Annotated[float, Field(ge=0, le=1e9)]
    output: Annotated[float, Field(ge=0, le=1e9)]
    cached_input: Annotated[float, Field(ge=0, le=1e9)] | None = Field(
        default=None, description="For input read from the prompt cache. The default is `input`."
    )
    cache_write: Annotated[float, Field(ge=0, le=1e9)] | None = Field(
        default=None, description="For input written to it. The default is 1.25 times `input`."
    )


class Budget(Declared):
    tokens: Annotated[int, Field(ge=1, le=10**15)] | None = None
    cost: Annotated[float, Field(gt=0, le=1e9)] | None = None


class Budgets(Declared):
    turn: Budget | None = None
    session: Budget | None = None
    user_day: Budget | None = Field(default=None, description="By the app's time zone.")
    default_max_tokens: Count = Field(default=1024, description="For a model that sets none.")

    def has(self, *units: str) -> bool:
        return any(
            getattr(b, unit)
            for b in (self.turn, self.session, self.user_day)
            if b
            for unit in units
        )
