"""`@tool`, and the base class that it shares with the other kinds of typed tool."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, update_wrapper
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    cast,
    get_args,
    overload,
)

from onceward._base.suggestions import unknown_name
from onceward.app.registry import Pins
from onceward.app.tool import Tool, pins_of, registry, with_pins
from onceward.app.typed.base import check_names
from onceward.app.typed.guards import Confirm, Review, ToolReference
from onceward.app.typed.options import NameOf, ToolOptions, tool_fields
from onceward.definition.declaration import Effect
from onceward.tools import signature
from onceward.tools.python import PythonFunction

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Owner = TypeVar("Owner")


class TypedTool(ABC):
    """A tool that is defined with typed options.

    Attributes:
        name: The name that models and `invoke` call the tool by.
    """

    def __init__(self, name: str, options: ToolOptions) -> None:
        check_names(f"option of the tool {name}", options, self._option_names())
        if (effect := options.get("effect")) and effect not in (known := get_args(Effect)):
            raise ValueError(f"Tool {name}: {unknown_name('effect', effect, known)}")
        self.name = name
        self._options = options

    def listed(self) -> Tool:
        """Return the `Tool` that an app lists, pinned to the tools that its guards refer to.

        Raises:
            ValueError: If an option is wrong, or two of these tools have one name.
        """
        pins, waiting = Pins(registry, is_by_function=True), [self]
        seen: list[TypedTool] = []

        def name_of(user: TypedTool, reference: ToolReference) -> str:
            if isinstance(reference, str):
                return reference
            if isinstance(reference, Tool):
                return _pin_exactly(pins, reference).name
            if callable(reference) and (registered := registry.registration_of(reference)):
                return _pin_exactly(pins, registered).name
            waiting.append(needed := as_typed_tool(user._as_seen_from_here(reference)))
            return needed.name

        for each in waiting:  # the list grows during the loop
            if each not in seen:
                seen.append(each)
                try:
                    _pin_exactly(pins, each._tool(partial(name_of, each)))
                except ValueError as error:
                    raise ValueError(f"Tool {each.name}: {error}") from None
        for pinned in list(pins.known.values()):
            pins.pin(pinned)
        own = pins.known[self.name]
        return with_pins(Tool(name=self.name) if own.function else own.model_copy(), pins)

    @abstractmethod
    def _tool(self, name_of: NameOf) -> Tool: ...

    def _option_names(self) -> list[str]:
        return list(ToolOptions.__annotations__)

    def _as_seen_from_here(self, reference: Any) -> Any:
        return reference


def _pin_exactly(pins: Pins[Tool], tool: Tool) -> Tool:
    if tool.is_function and not tool.function:  # it only names a tool, as one in `agent.tools` does
        tool = pins_of(tool).registration(tool.name)
    if pins.known.setdefault(tool.name, tool) != tool:
        raise ValueError(f"Two different tools are named {tool.name}.")
    pins.exact.add(tool.name)
    return tool


class FunctionTool(TypedTool, Generic[P, R_co]):
    """What `@tool` returns. Calling it calls the function directly, with no guard and no record."""

    def __init__(
        self,
        function: Callable[P, R_co],
        name: str | None,
        options: ToolOptions,
        local_names: Mapping[str, Any],
    ) -> None:
        update_wrapper(self, function, updated=())
        super().__init__(name or _name_of(function), options)
        self._function = function
        self._local_names = local_names
        self._class: type | None = None
        """The class that this is a method of, if it is one."""
        self._instance: object | None = None

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co:
        return self._function(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        """Each access to a method makes a new tool, and those of one object are equal."""
        if not isinstance(other, FunctionTool):
            return NotImplemented
        is_same_method = self._instance is not None and self._class is other._class
        has_same_options = is_same_method or self._options == other._options
        return (self.name, self._function) == (other.name, other._function) and has_same_options

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def __set_name__(self, owner: type, name: str) -> None:
        if inspect.isfunction(self._function) and _is_defined_in(self._function, owner):
            self._class = owner

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "FunctionTool[Concatenate[Owner, Q], R]", instance: Owner, owner: type | None = None
    ) -> "FunctionTool[Q, R]": ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not self._class or self._instance is not None:
            return self
        method = self._function.__get__(instance)
        bound = FunctionTool(method, self.name, self._options, self._local_names)
        bound._class, bound._instance = self._class, instance
        return bound

    def _tool(self, name_of: NameOf) -> Tool:
        if self._class and self._instance is None:
            owner = self._class.__name__
            raise ValueError(
                f"It is a method. List it from an instance, as in {owner}().{self.name}."
            )
        function = PythonFunction(self._function, self._local_names, applies_guards=True)
        annotated = function.signature.guards.items()
        guards = [(name, guard) for name, found in annotated for guard in found]
        options = self._options.copy()
        if isinstance(confirm := options.get("confirm"), Confirm):
            options["confirm"] = replace(confirm, prepare=self._as_seen_from_here(confirm.prepare))
        if isinstance(review := options.get("review"), Review):
            options["review"] = replace(review, when=self._as_seen_from_here(review.when))
        if checks := options.get("check"):
            listed = [checks] if callable(checks) else checks
            options["check"] = [self._as_seen_from_here(each) for each in listed]
        if "reconcile" in options:
            options["reconcile"] = self._as_seen_from_here(options["reconcile"])
        return Tool(name=self.name, **tool_fields(options, guards, name_of)).run_by(function)

    def _as_seen_from_here(self, reference: Any) -> Any:
        """Bind a method that a guard names in the class's body to this tool's own instance."""
        for base in type(self._instance).__mro__ if self._instance is not None else ():
            for name in (name for name, member in vars(base).items() if member is reference):
                return getattr(self._instance, name) if callable(reference) else reference
        return reference


def options_of(tool: TypedTool) -> ToolOptions:
    """Return the options that a tool was made with."""
    return tool._options


def _name_of(function: Callable[..., Any]) -> str:
    name = signature.name_of(function)
    if not re.fullmatch(r"\w+", name):
        raise ValueError(f'{name} has no name of its own. Write tool(function, name="...").')
    return name


def _is_defined_in(function: Callable[..., Any], owner: type) -> bool:
    return function.__qualname__.rpartition(".")[0] == owner.__qualname__


@overload
def tool(
    function: Callable[P, R], /, *, name: str | None = None, **options: Unpack[ToolOptions]
) -> FunctionTool[P, R]: ...


@overload
def tool(
    *, name: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...


def tool(function: Any = None, /, *, name: str | None = None, **options: Any) -> Any:
    """Make a tool of a function, a method, a partial or a callable object, sync or async.

    The model is given the docstring, and a schema that is built from the annotations. A `Context`
    parameter, and parameters with a guard such as `Bound` or `Choose`, are left out of it. Nothing
    is registered: list the tool in an agent's `tools`.

    To say that an action did not happen, raise `ToolError`. After any other exception, the outcome
    of a tool with a side effect is `unknown`.

    Args:
        function: What to run. Leave it out to use `@tool(...)` as a decorator with options.
        name: The tool's name. The default is the function's.
        **options: The keys of `ToolOptions`, such as `effect`, `confirm` and `review`.

    Returns:
        A tool that can still be called as the function itself.

    Raises:
        TypeError: For an unknown option.
        ValueError: For an unknown effect. Other wrong values are reported when an agent lists it.
    """
    check_names("option of @tool", options, [*ToolOptions.__annotations__, "name"])
    local_names = signature.callers_locals()

    def decorate(function: Any) -> Any:
        if not callable(function):
            raise TypeError(f"@tool takes a function, not {function!r}. Give a name as name=...")
        if _hides_guards(function):
            raise ValueError(_WRAPPED.format(name=_name_of(function)))
        return FunctionTool(function, name, cast(ToolOptions, options), local_names)

    return decorate if function is None else decorate(function)


_WRAPPED = (
    "{name} wraps a function that is a tool already, and would run it without its guards. "
    "Make the tool last, with @tool above any other decorator."
)


def as_typed_tool(given: Any) -> TypedTool:
    """Return a typed tool as it is, and make a tool with no options of a plain function."""
    if isinstance(given, TypedTool):
        return given
    if _hides_guards(given) or any(map(_hides_guards, _held_by(given))):
        raise ValueError(_WRAPPED.format(name=_name_of(given)))
    return FunctionTool(given, None, {}, {})


def _hides_guards(function: Any) -> bool:
    while function is not None:
        if isinstance(function, TypedTool) or registry.registration_of(function):
            return True
        is_partial = isinstance(function, partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)
    return False


def _held_by(wrapper: Any) -> Iterator[Any]:
    """Yield the functions that a decorator's wrapper holds, even without `__wrapped__`."""
    holders, seen = [wrapper], set[int]()
    for holder in holders:  # the list grows during the loop
        held = [] if inspect.isroutine(holder) else list(getattr(holder, "__dict__", {}).values())
        for cell in getattr(holder, "__closure__", None) or ():
            with suppress(ValueError):  # a variable that is not assigned yet
                held.append(cell.cell_contents)
        for each in held:
            if callable(each) and not inspect.isclass(each) and id(each) not in seen:
                seen.add(id(each))
                holders.append(each)
                yield each
