"""An app's limits and settings, in the shape that `config.yml` and `App` share."""

from collections.abc import Mapping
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
    """The base of the immutable settings that a developer writes. An unknown key is an error."""

    model_config = ConfigDict(frozen=True)


class SessionSettings(Declared):
    """How long sessions last, how much of them a model sees, and how workers share them."""

    ttl_ms: Milliseconds = Field(
        default=30 * 86_400_000, description="How long an idle session is kept, in milliseconds."
    )
    host_bindings: tuple[Name, ...] = Field(
        default=(), description="The bindings that no tool sets, and that your application gives."
    )
    users_can_delete: bool = Field(
        default=False, description="Whether a user's token can delete that user's sessions."
    )
    max_history_messages: Count = Field(
        default=200, description="The most messages of history that the model is shown."
    )
    max_history_tokens: Count = Field(
        default=100_000,
        description="The largest request to the model, estimated at 4 bytes a token.",
    )
    summarize: bool = Field(
        default=False, description="Have the model summarise old messages before they are dropped."
    )
    max_steps: Count = Field(default=40, description="The most model calls in one turn.")
    lease_ms: Milliseconds = Field(
        default=10_000,
        description="How long a session stays locked after the worker that held it has died.",
    )
    wait_ms: Milliseconds = Field(
        default=30_000, description="How long a call waits while another call is using its session."
    )


class EffectSettings(Declared):
    """How long the records of actions are kept."""

    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = Field(
        default=None,
        description="The days that a settled action keeps its details. The default is for ever.",
    )


class RoutingSettings(Declared):
    """How tools are chosen for an agent that has many."""

    candidate_limit: Count = Field(
        default=20, description="The most tools that are offered to the model at once."
    )
    max_schema_chars: Annotated[int, Field(ge=1000)] = Field(
        default=16_000,
        description="The size of one tool's schema, above which the model is shown less of it.",
    )


class RateLimits(Declared):
    """Limits for each user, or for each session that has no user. Unset limits do not apply."""

    messages: Count | None = Field(default=None, description="The most chat messages in a window.")
    ai_calls: Count | None = Field(default=None, description="The most model calls in a window.")
    tool_calls: Count | None = Field(default=None, description="The most tool calls in a window.")
    window_ms: Milliseconds = Field(default=60_000, description="The length of the window.")


class AttachmentLimits(Declared):
    """Limits on the files that are attached to one message."""

    enabled: bool = True
    """Whether messages may have attachments at all."""
    max_file_count: Count = 10
    """The most files in one message."""
    max_file_size: float = 25
    """The largest size of one file, in megabytes."""
    max_tokens: Count = 50_000
    """The most tokens that the files may come to together."""
    supported_types: tuple[str, ...] | None = None
    """The allowed extensions, media types or families such as `image/*`. None sets no limit."""

    @property
    def max_file_bytes(self) -> int:
        return int(self.max_file_size * 2**20)


class Price(Declared):
    """A model's price for a million tokens, in the same currency as the budgets."""

    input: Annotated[float, Field(ge=0, le=1e9, description="For tokens sent to the model.")]
    output: Annotated[float, Field(ge=0, le=1e9, description="For tokens that the model writes.")]
    cached_input: Annotated[float, Field(ge=0, le=1e9)] | None = Field(
        default=None, description="For input read from the prompt cache. The default is `input`."
    )
    cache_write: Annotated[float, Field(ge=0, le=1e9)] | None = Field(
        default=None,
        description="For input written to the prompt cache. The default is 1.25 times `input`.",
    )

    @property
    def to_write_cache(self) -> float:
        """`cache_write`, or its default."""
        return self.input * 1.25 if self.cache_write is None else self.cache_write

    def millionths(self, usage: Mapping[str, int]) -> float:
        """Return what a model call costs, in millionths of the currency, given its tokens."""
        read, written = usage.get("cached_tokens", 0), usage.get("cache_write_tokens", 0)
        to_read = self.input if self.cached_input is None else self.cached_input
        fresh = max(0, usage["input_tokens"] - read - written)
        cached = read * to_read + written * self.to_write_cache
        return fresh * self.input + cached + usage["output_tokens"] * self.output


class Budget(Declared):
    """A limit on model use, in tokens, in cost or in both."""

    tokens: Annotated[int, Field(ge=1, le=10**15)] | None = Field(
        default=None, description="The most tokens, counting input and output."
    )
    cost: Annotated[float, Field(gt=0, le=1e9)] | None = Field(
        default=None, description="The highest cost. Every model then needs a `price`."
    )


class Budgets(Declared):
    """Limits on model use. A model call that could exceed one is refused before it is made."""

    turn: Budget | None = Field(default=None, description="The budget for one turn.")
    session: Budget | None = Field(default=None, description="The budget for one session.")
    user_day: Budget | None = Field(
        default=None, description="The budget for one user and one day, in the app's time zone."
    )
    default_max_tokens: Count = Field(
        default=1024,
        description="The reply limit, under a budget, for a model with no `max_tokens`.",
    )

    def has(self, *units: str) -> bool:
        """Return whether any budget limits one of these units, which are `tokens` and `cost`."""
        return any(
            getattr(b, unit)
            for b in (self.turn, self.session, self.user_day)
            if b
            for unit in units
        )
