"""`Tool`: the one model of a tool, of any kind, as an app lists it and as it is saved.

`@tool`, `HttpTool` and the other typed forms all become one of these.
"""

from collections.abc import Callable
from typing import Annotated, Any, Required, Self, TypeVar, Unpack, overload

from pydantic import ConfigDict, Field, PrivateAttr, field_serializer, with_config
from typing_extensions import TypedDict

from onceward._base.json_values import Json
from onceward.app.base import AnyPath, AppModel, LenientEnum
from onceward.app.icon import Icon
from onceward.app.registry import Pins, Registry
from onceward.definition.declaration import IN_CODE, Effect, ToolDeclaration
from onceward.definition.rules import Reconcile
from onceward.tools.http.operation import Operation
from onceward.tools.mcp.server import Server
from onceward.tools.python import PythonFunction
from onceward.tools.signature import callers_locals, name_of

F = TypeVar("F", bound=Callable[..., Any])

registry: "Registry[Tool]" = Registry()
ToolsRegistry = registry.tools
"""Every tool that `Tool.register` has made, by name."""


class ToolType(LenientEnum):
    """The kind of a tool. `MCP` is a Python function, or with `server` another server's tool."""

    MCP = "MCP"
    INLINE = "inlineTool"
    LIBRARY = "toolLibrary"
    KNOWLEDGE = "KNOWLEDGE"
    CUSTOM = "customTool"
    SAGA = "saga"


class CodeType(LenientEnum):
    """The language of an inline tool."""

    JAVASCRIPT = "javascript"
    PYTHON = "python"


@with_config(ConfigDict(extra="allow", alias_generator=None))
class Property(TypedDict, total=False):
    """One parameter. Other keys, such as `enum`, are those of JSON Schema."""

    property: Required[str]
    type: str
    required: bool
    description: str


class RegisterOptions(TypedDict, total=False):
    """The fields that `Tool.register` takes. `onceward.tool` takes more."""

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
    check: Callable[..., Any] | list[Callable[..., Any]]
    require: list[Json]
    limits: list[Json]
    handoff: bool
    allow_guests: bool


class Tool(ToolDeclaration, AppModel):
    """A tool of any type, with the options of `ToolDeclaration` and those of its type.

    With the default type and no `server`, it names a function of `Tool.register`, and any options
    that it gives override the registered ones.
    """

    type: ToolType = ToolType.MCP
    icon: Icon | None = None
    properties: list[Property] | None = None
    """A shorter way to write `input_schema`."""
    namespaces: list[str] | None = None
    """The namespaces whose variables it sees, besides the default ones. With none, it sees all."""
    server: Server | None = None
    """The MCP server that has the tool: a URL, a command, or a dict that says more."""
    code_type: CodeType | None = None
    """The language of an inline tool."""
    func: str | None = None
    """The code of an inline tool."""
    allowed_hosts: list[str] | None = None
    """What an inline tool's `fetch` can reach: `host`, `host:port` or `*.host`."""
    memory_limit_mb: Annotated[int, Field(ge=1, le=4096)] | None = None
    sources: list[AnyPath] | None = None
    """The files and folders that a knowledge tool searches."""
    top_k: Annotated[int, Field(ge=1, le=50)] | None = None
    """How many passages a knowledge tool returns."""
    embeddings: bool | str | None = None
    """Whether to search by meaning too, with the default model or this folder or repository."""
    request: Operation | None = None
    """The HTTP request of a `customTool`."""
    has_typed_inputs: bool | None = None
    """Whether the schema comes from a function's annotations. Compiling an app sets this."""

    _python: PythonFunction | None = PrivateAttr(default=None)
    _pins: "Pins[Tool]" = PrivateAttr(default_factory=lambda: Pins(registry))

    @field_serializer("prepare", "review", "reconcile", mode="wrap", when_used="json")
    def _without_code(self, value: Any, usual: Callable[[Any], Any]) -> Any:
        return IN_CODE if callable(value) else usual(value)

    @field_serializer("check", when_used="json-unless-none")
    def _by_their_names(self, checks: list[Any]) -> list[str]:
        return [f"{IN_CODE}:{name_of(each)}" if callable(each) else each for each in checks]

    @property
    def function(self) -> Callable[..., Any] | None:
        """The Python function that runs the tool. A tool that only names another has none."""
        return self._python.function if self._python else None

    @property
    def python_function(self) -> PythonFunction | None:
        return self._python

    @property
    def is_function(self) -> bool:
        """Whether the tool stands for one of the app's own Python functions."""
        return self.type is ToolType.MCP and not self.server

    def needed_tools(self) -> list[str]:
        """Return the names of the tools that this one's guards, steps and `reconcile` call."""
        reconcile = self.reconcile if isinstance(self.reconcile, Reconcile) else None
        steps = self.steps or ()
        called = (
            *(self.depends_on or ()),
            self.navigates_to,
            reconcile,
            *steps,
            *(self.require or ()),
        )
        return [*(each.tool for each in called if each), *(e.undo for e in steps if e.undo)]

    def run_by(self, function: Callable[..., Any] | PythonFunction) -> Self:
        """Set the function that runs the tool, and return the tool."""
        if not isinstance(function, PythonFunction):
            function = PythonFunction(function)
        self._python = function
        return self

    @overload
    @classmethod
    def register(cls, name: F, /) -> F: ...

    @overload
    @classmethod
    def register(
        cls,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[RegisterOptions],
    ) -> Callable[[F], F]: ...

    @classmethod
    def register(cls, name: Any = None, description: str | None = None, **options: Any) -> Any:
        """Put a function, sync or async, into `ToolsRegistry`, so that agents can list it by name.

        Args:
            name: The tool's name. The default is the function's.
            description: What the model is told. The default is the function's docstring.
            **options: Other fields of `Tool`.

        Returns:
            A decorator, which returns the function unchanged.

        Raises:
            ValueError: If an option is wrong, or another module has registered this name.
        """
        local_names, own_name = callers_locals(), None if callable(name) else name

        def decorate(function: F) -> F:
            tool = cls(name=own_name or name_of(function), description=description, **options)
            registry.add(tool.run_by(PythonFunction(function, local_names)), function)
            return function

        return decorate(name) if callable(name) else decorate


def pins_of(tool: Tool) -> Pins[Tool]:
    return tool._pins


def with_pins(tool: Tool, pins: Pins[Tool]) -> Tool:
    tool._pins = pins
    return tool
