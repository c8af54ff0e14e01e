"""An app's settings for streaming, attachments, filler messages and an external agent."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Required, Self

from pydantic import ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from onceward.app.base import AppModel, LenientEnum
from onceward.app.llm_model import Duration, LlmModel
from onceward.app.shorthands import expanded
from onceward.app.typed.model import Model

_forbid_extra_keys = with_config(ConfigDict(extra="forbid", alias_generator=None))


@_forbid_extra_keys
class Attachments(TypedDict, total=False):
    """Limits on the files attached to one message. A message over a limit is refused."""

    enabled: bool
    """Whether files can be attached. The default is true."""
    maxFileCount: Annotated[int, Field(ge=1)]
    """The most files in one message. The default is 10."""
    maxFileSize: Annotated[float, Field(gt=0)]
    """The largest size of a file, in megabytes. The default is 25."""
    maxTokens: Annotated[int, Field(ge=1)]
    """The most tokens in the text of all the files together. The default is 50,000."""
    supportedTypes: list[str]
    """The allowed extensions or media types, such as `pdf` or `image/*`.

    The default is every type that Onceward can read.
    """


@_forbid_extra_keys
class ExternalAgent(TypedDict, total=False):
    """An agent of another service, which joins the app as a worker."""

    enabled: bool
    """Whether the agent is used. The default is true."""
    endpoint: str
    """The service's URL, or `$env.NAME`.

    `/runs/execute` is appended unless the URL's path already ends in `/execute`.
    """
    timeout: Duration
    """How long to wait for a reply, such as `30s`. The default is 60 s and the limit 119 s."""
    name: str
    """The worker's name. The default is `External`."""
    description: str
    """What the agent does, so that the supervisor knows when to use it."""
    api_key: str
    """The service's API key, or `$env.NAME`."""


@_forbid_extra_keys
class StaticMessage(TypedDict, total=False):
    """A fixed filler message, whose text is `value`."""

    type: Literal["text"]
    value: Required[str]


class FillerMessageMode(LenientEnum):
    """Whether filler messages come from a fixed list (`STATIC`) or from a model (`DYNAMIC`)."""

    STATIC = "STATIC"
    DYNAMIC = "DYNAMIC"


class StaticConfig(AppModel):
    """The settings of the `STATIC` filler mode."""

    messages: list[StaticMessage] = Field(min_length=1)
    """The messages, which are sent in turn."""


class DynamicConfig(AppModel):
    """The settings of the `DYNAMIC` filler mode."""

    llm_model: LlmModel | None = None
    """The model that writes the messages. You can give it as `model`. The default is the app's."""
    llm_timeout: Duration = "1s"
    """How long the model may take. A message that is not ready by then is skipped."""
    context_window: Annotated[int, Field(ge=0)] = 10
    """How many of the latest messages the model is shown."""

    _shorthands = ("model",)

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            model: str | Model | None = None,
            llm_model: LlmModel | None = None,
            llm_timeout: str | float = "1s",
            context_window: int = 10,
        ) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthands(cls, data: Any) -> Any:
        return expanded(data, "llm_model")


class FillerMessages(AppModel):
    """Short messages, such as "One moment", that are streamed to the user during a slow turn."""

    enabled: bool = True
    """Whether filler messages are sent."""
    initial_delay: Annotated[int, Field(ge=0)] = 1000
    """Milliseconds before the first message."""
    interval_duration: Annotated[int, Field(ge=1)] = 2000
    """Milliseconds between messages."""
    max_message_count: Annotated[int, Field(ge=0)] = 4
    """The most messages in one turn."""
    mode: FillerMessageMode = FillerMessageMode.STATIC
    """Where the messages come from."""
    static_config: StaticConfig | None = None
    """Required in the `STATIC` mode."""
    dynamic_config: DynamicConfig | None = None
    """Required in the `DYNAMIC` mode."""

    @model_validator(mode="after")
    def _has_its_config(self) -> Self:
        needed = f"{self.mode.lower()}_config"
        if self.enabled and not getattr(self, needed):
            raise ValueError(f"the mode {self.mode} needs {needed}")
        return self


class AppConfigurations(AppModel):
    """The optional features of an app, given as `App(app_configuration=...)`."""

    streaming: bool = True
    """Whether model replies are streamed. If false, a stream has no `text` events."""
    attachments: Attachments | None = None
    """Limits on attached files. With None, the default limits apply."""
    external_agent: ExternalAgent | None = None
    """An agent of another service to use as a worker."""
    filler_messages: FillerMessages | None = None
    """What the user is told during a slow turn. With None, no fillers are sent."""
