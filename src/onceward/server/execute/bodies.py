"""The request bodies of the Execute API, and the runtime calls that they ask for."""

from typing import Annotated, Literal, Self

import orjson
from pydantic import BeforeValidator, Field, HttpUrl, StrictBool, model_validator

from onceward._base.json_values import Json
from onceward.server.choices import Choice
from onceward.server.wire import Name, Shape
from onceward.turn.request import MAX_MESSAGE, FileSwitches


class Identity(Shape):
    """One way to name a session or its user."""

    type: Literal["sessionId", "sessionReference", "userReference"]
    value: Name


class Identified(Shape):
    """A request that names a session."""

    session_identity: list[Identity] = Field(min_length=1, max_length=3)


class Text(Shape):
    """A message from the user."""

    type: Literal["text"]
    content: Annotated[str, Field(max_length=MAX_MESSAGE, pattern=r"\S")]


class SelectionAnswer(Shape):
    """The user's answer to the selection that has this `id`."""

    type: Literal["selection"]
    id: Name
    choice: Choice


class Approval(Shape):
    """The user's answer to the confirmation that has this `id`."""

    type: Literal["confirmation"]
    id: Name
    approve: StrictBool


class ToolInput(Shape):
    """The arguments for the tool that `invoke` names, as an object or as its JSON text."""

    type: Literal["tool_input"]
    content: Annotated[
        Json, BeforeValidator(lambda v: orjson.loads(v) if isinstance(v, str) else v)
    ]


class Task(Shape):
    """A tool to call directly."""

    type: Literal["tool"]
    name: Name
    tool_type: Name | None = Field(default=None, description="A label. The name finds the tool.")
    agent_name: Name | None = Field(default=None, description="An agent that must have the tool.")


class Invocation(Shape):
    """A direct call, which no orchestrator sees. Only the first task runs."""

    tasks: list[Task] = Field(min_length=1)


class Files(Shape):
    """Uploads to switch on or off, for this turn and later ones."""

    enable: bool = Field(default=True, description="If false, all files are switched off.")
    include_files: list[Name] = Field(default=[], max_length=100)
    exclude_files: list[Name] = Field(default=[], max_length=100)

    @property
    def switches(self) -> FileSwitches:
        return (
            {"on": self.include_files, "off": self.exclude_files} if self.enable else {"off": "all"}
        )


class Switch(Shape):
    """An option that is on or off."""

    enable: bool = False


class Streaming(Switch):
    """Whether to stream the reply, and whether by token or by whole message."""

    stream_mode: Literal["tokens", "messages"] = "tokens"


class Debugging(Switch):
    """Whether replies have the agents' thoughts, which are all that there is to show."""

    debug_mode: Literal["thoughts"] = "thoughts"


Item = Annotated[Text | SelectionAnswer | Approval | ToolInput, Field(discriminator="type")]


class Execution(Identified):
    """A request to run one turn."""

    input: list[Item] = Field(min_length=1)
    invoke: Invocation | None = None
    attachments: Files | None = None
    metadata: Json | None = None
    stream: Streaming = Streaming()
    debug: Debugging = Debugging()
    is_async: bool = False
    callback_url: HttpUrl | None = None
    callback_token: Annotated[str, Field(pattern=r"^[ -~]{1,4096}$")] | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if len(self.input) > 1 and not all(isinstance(item, Text) for item in self.input):
            raise ValueError("a selection, a confirmation or a tool_input must be the only input")
        if bool(self.invoke) != isinstance(self.input[0], ToolInput):
            raise ValueError("invoke and an input of the type tool_input need each other")
        if self.is_async and self.stream.enable:
            raise ValueError("an async run cannot be streamed")
        if (self.callback_url and not self.is_async) or (
            self.callback_token and not self.callback_url
        ):
            raise ValueError("callbackUrl needs isAsync, and callbackToken needs callbackUrl")
        return self

    def call(self) -> tuple[str, Json]:
        """Return the name and arguments of the runtime method that the input asks for."""
        match self.input[0]:
            case SelectionAnswer(id=id, choice=choice):
                return "select", {"selection_id": id, "choice": choice}
            case Approval(id=id, approve=approve):
                return "confirm", {"confirmation_id": id, "approve": approve}
            case ToolInput(content=arguments) if self.invoke:
                return "invoke", {"tool": self.invoke.tasks[0].name, "arguments": arguments}
        texts = (item.content for item in self.input if isinstance(item, Text))
        return "chat", {"message": "\n".join(texts)}
