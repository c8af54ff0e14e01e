"""What an agent can do."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Required, Self, TypeVar, Unpack, overload

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PrivateAttr,
    field_serializer,
    with_config,
)
from typing_extensions import TypedDict

from onceward._base.json_values import Json
from onceward.app.base import AnyPath, AppModel, LenientEnum
from onceward.app.icon import Icon
from onceward.app.registry import Pins, register, registration_of
from onceward.definition import rules
from onceward.definition.settings import Milliseconds, Name, Version
from onceward.tools.http.operation import Operation
from onceward.tools.mcp.server import Server

F = TypeVar("F", bound=Callable[..., Any])
Effect = Literal["read-only", "side-effect", "destructive"]


IN_CODE = "code"
"""Stands for a function in a saved app."""
Hook = Callable[..., Any] | Literal["code"]


class ToolType(LenientEnum):
    MCP = "MCP"
    INLINE = "inlineTool"
    LIBRARY = "toolLibrary"
    KNOWLEDGE = "KNOWLEDGE"
    CUSTOM = "customTool"


class CodeType(LenientEnum):
    JAVASCRIPT = "javascript"
    PYTHON = "python"


@with_config(ConfigDict(extra="allow", alias_generator=None))
class Property(TypedDict, total=False):
    """One parameter. Other keys, such as `enum`, are those of JSON Schema."""

    property: Required[str]
    type: str
    required: bool
    description: str


class ToolOptions(TypedDict, total=False):
    """The fields of `Tool` that the decorator takes."""

    title: str
    version: int | str
    icon: Icon
    namespaces: list[str]
    effect: Effect | None
    confirm: bool | None
    idempotent: bool
    input_schema: Json | None
    timeout: float
    return_direct: bool
    internal: bool
    trigger_hints: list[str]
    keywords: dict[str, list[str] | str]
    preview: Json
    confirmation_ttl_ms: int
    idempotency_window_ms: int
    retry: Json
    recovery: Json
    depends_on: list[Json]
    selection: Json
    navigates_to: Json
    references: Json
    response: Json
    binds: dict[str, str]
    bound: dict[str, str]
    prepare: Callable[..., Any]
    review: bool | Json | Callable[..., Any]
    handoff: bool


class Tool(AppModel):
    """Listed by an agent, it names a registered function, and may override how that was declared.

    The guards have the shape that they have in `config.yml`.
    """

    name: Name
    type: ToolType = ToolType.MCP
    title: str | None = None
    description: str | None = None
    version: Version | None = None
    """Change it when the code comes to mean something else, to void approvals that wait."""
    icon: Icon | None = None
    input_schema: dict[str, JsonValue] | None = None
    properties: list[Property] | None = None
    """A shorter way to write `input_schema`."""
    namespaces: list[str] | None = None
    """Whose variables it sees, besides the global and default ones. With none, it sees all."""
    server: Server | None = None
    """Another MCP server, which has the tool: a URL, a command, or a dict that says more."""
    code_type: CodeType | None = None
    func: str | None = None
    allowed_hosts: list[str] | None = None
    """What inline code's `fetch` can reach: `host`, `host:port` or `*.host`."""
    memory_limit_mb: Annotated[int, Field(ge=1, le=4096)] | None = None
    sources: list[AnyPath] | None = None
    top_k: Annotated[int, Field(ge=1, le=50)] | None = None
    embeddings: bool | str | None = None
    """Search by meaning too: with the default model, or this folder or repository."""
    request: Operation | None = None

    effect: Effect | None = None
    confirm: bool | None = None
    idempotent: bool | None = None
    """Running it again with the same `RequestContext().idempotency_key` does nothing more."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """Seconds."""
    return_direct: bool | None = None
    internal: bool | None = None
    trigger_hints: list[str] | None = None
    keywords: dict[str, list[str] | str] | None = None
    preview: rules.Mapping | None = None
    confirmation_ttl_ms: Milliseconds | None = None
    idempotency_window_ms: Milliseconds | None = None
    retry: rules.Retry | None = None
    recovery: rules.Recovery | None = None
    depends_on: list[rules.Dependency] | None = None
    selection: rules.Selection | None = None
    navigates_to: rules.Navigation | None = None
    references: rules.References | None = None
    response: rules.Response | None = None
    binds: dict[str, rules.Path] | None = None
    bound: dict[rules.InputPath, str] | None = None
    prepare: Hook | None = None
    """Runs, read-only, before a proposal. What it returns is what the user approves."""
    review: bool | rules.Review | Hook | None = None
    handoff: bool | None = None

    _function: Callable[..., Any] | None = PrivateAttr(default=None)
    _pins: Pins = PrivateAttr(default_factory=Pins)

    @field_serializer("prepare", "review", mode="wrap", when_used="json")
    def _without_code(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        return IN_CODE if callable(value) else usual(value)

    @property
    def function(self) -> Callable[..., Any] | None:
        """Only a tool in the registry or the library has one."""
        return self._function

    @property
    def is_function(self) -> bool:
        """Whether it stands for one of the app's own Python functions."""
        return self.type is ToolType.MCP and not self.server

    def run_by(self, function: Callable[..., Any]) -> Self:
        self._function = function
        return self

    @overload
    @classmethod
    def register(cls, name: F, /) -> F: ...

    @overload
    @classmethod
    def register(
        cls, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
    ) -> Callable[[F], F]: ...

    @classmethod
    def register(cls, name: Any = None, description: str | None = None, **options: Any) -> Any:
        """Make a function, sync or async, a tool that agents can list. It stays callable."""

        def decorate(function: F) -> F:
            tool = cls(name=name or function.__name__, description=description, **options)
            register(tool, function)
            return function

        return cls.register(None, description, **options)(name) if callable(name) else decorate


def _listed(given: Any) -> Any:
    """A registered function, or its name, stands for its tool."""
    if callable(given):
        registered = registration_of(given)
        tool = Tool(name=registered.name)
        tool._pins = Pins(is_by_function=True).pin(registered)
        return tool
    return Tool(name=given) if isinstance(given, str) else given


def _pinned(tool: Tool) -> Tool:
    """A tool that another agent already lists is copied, if its name means something else now."""
    if tool._pins.is_by_function:
        return tool
    pins = Pins().pin(tool)
    is_taken = tool._pins.known or tool._pins.awaited
    if is_taken and vars(tool._pins) != vars(pins):
        tool = tool.model_copy()
    tool._pins = pins
    return tool


AnyTool = Tool | Callable[..., Any] | str
ListedTool = Annotated[Tool, BeforeValidator(_listed), AfterValidator(_pinned)]
