"""Streaming, attachments, filler messages and an agent of another service."""

from typing import Annotated, Literal, Required, Self

from pydantic import ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from agenticai_core.designtime.models.base import Choice, Model
from agenticai_core.designtime.models.builder import Builder, Sets
from agenticai_core.designtime.models.llm_model import Duration, LlmModel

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


class FillerMessageMode(Choice):
    STATIC = "STATIC"
    DYNAMIC = "DYNAMIC"


class StaticConfig(Model):
    messages: list[StaticMessage] = Field(min_length=1)


class DynamicConfig(Model):
    llm_model: LlmModel | None = None
    """Without one, the app's."""
    llm_timeout: Duration = "1s"
    context_window: Annotated[int, Field(ge=0)] = 10
    """How many of the latest messages the model is shown."""


class FillerMessages(Model):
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


class AppConfigurations(Model):
    streaming: bool = True
    attachments: Attachments | None = None
    external_agent: ExternalAgent | None = None
    filler_messages: FillerMessages | None = None


class FillerMessagesBuilder(Builder):
    set_enabled = Sets[bool]()
    set_initial_delay = Sets[int]()
    set_interval_duration = Sets[int]()
    set_max_message_count = Sets[int]()
    set_mode = Sets[FillerMessageMode | str]()
    set_static_config = Sets[StaticConfig]()
    set_dynamic_config = Sets[DynamicConfig]()


class AppConfigurationsBuilder(Builder):
    set_streaming = Sets[bool]()
    set_attachments = Sets[Attachments]()
    set_external_agent = Sets[ExternalAgent]()
    set_filler_messages = Sets[FillerMessages]()
