"""Streaming, attachments, filler messages and an agent of another service."""

from typing import Annotated, Literal, Required, Self

from pydantic import ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from onceward.app.base import AppModel, LenientEnum
from onceward.app.llm_model import Duration, LlmModel

_closed = with_config(ConfigDict(extra="forbid", alias_generator=None))


@_closed
class Attachments(TypedDict, total=False):
    enabled: bool
    maxFileCount: Annotated[int, Field(ge=1)]
    maxFileSize: Annotated[float, Field(gt=0)]
    """Megabytes."""
    maxTokens: Annotated[int, Field(ge=1)]
    supportedTypes: list[str]


@_closed
class ExternalAgent(TypedDict, total=False):
    enabled: bool
    endpoint: str
    timeout: Duration
    name: str
    description: str
    api_key: str


@_closed
class StaticMessage(TypedDict, total=False):
    type: Literal["text"]
    value: Required[str]


class FillerMessageMode(LenientEnum):
    STATIC = "STATIC"
    DYNAMIC = "DYNAMIC"


class StaticConfig(AppModel):
    messages: list[StaticMessage] = Field(min_length=1)


class DynamicConfig(AppModel):
    llm_model: LlmModel | None = None
    """Without one, the app's."""
    llm_timeout: Duration = "1s"
    context_window: Annotated[int, Field(ge=0)] = 10
    """How many of the latest messages the model is shown."""


class FillerMessages(AppModel):
    """What the user is told while a turn takes its time. Times are in milliseconds."""

    enabled: bool = True
    initial_delay: Annotated[int, Field(ge=0)] = 1000
    interval_duration: Annotated[int, Field(ge=1)] = 2000
    max_message_count: Annotated[int, Field(ge=0)] = 4
    mode: FillerMessageMode = FillerMessageMode.STATIC
    static_config: StaticConfig | None = None
    dynamic_config: DynamicConfig | None = None

    @model_validator(mode="after")
    def _has_its_config(self) -> Self:
        needed = f"{self.mode.lower()}_config"
        if self.enabled and not getattr(self, needed):
            raise ValueError(f"the mode {self.mode} needs {needed}")
        return self


class AppConfigurations(AppModel):
    streaming: bool = True
    attachments: Attachments | None = None
    external_agent: ExternalAgent | None = None
    filler_messages: FillerMessages | None = None
