"""The registry behind `Tool.register`, and which registration a listed tool stands for.

A name can be registered again, as when a function builds one app for each tenant. Each app must
still run its own function, so listing a tool pins the registrations that it needs.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar
from weakref import WeakValueDictionary

from onceward._base.suggestions import unknown_name

_ON_FUNCTION = "__onceward_tool__"


class Registrable(Protocol):
    name: str

    @property
    def function(self) -> Callable[..., Any] | None: ...

    @property
    def is_function(self) -> bool: ...

    def needed_tools(self) -> list[str]: ...


T = TypeVar("T", bound=Registrable)


class Registry(Generic[T]):
    def __init__(self) -> None:
        self.tools: dict[str, T] = {}
        self.counts: Counter[str] = Counter()
        """How many different functions have been registered under each name."""
        self.awaiting: WeakValueDictionary[str, Pins[T]] = WeakValueDictionary()
        self.listed_first: set[str] = set()
        """The names whose latest registration came after they were listed. In such a program, the
        next listing also waits for the next registration."""

    def add(self, tool: T, function: Callable[..., Any]) -> None:
        """Register a tool. Raises a ValueError if another module has registered its name."""
        earlier = self.tools.get(name := tool.name)
        if earlier and earlier.function and not _share_a_module(earlier.function, function):
            both = f"{_full_name(earlier.function)} and {_full_name(function)}"
            raise ValueError(f"Two tools are named {name!r}: {both}.")
        self.counts[name] += not (earlier and earlier.function == function)
        if self.awaiting.pop(name, None):
            self.listed_first.add(name)
        else:
            self.listed_first.discard(name)
        self.tools[name] = tool
        with suppress(AttributeError):  # a bound method takes no attribute
            setattr(function, _ON_FUNCTION, tool)

    def registration_of(self, function: Callable[..., Any]) -> T | None:
        """Return how a function was registered, even if another has taken its name since."""
        known = *self.tools.values(), getattr(function, _ON_FUNCTION, None)
        return next((tool for tool in known if tool and tool.function == function), None)


@dataclass
class Pins(Generic[T]):
    """What the names that one listed tool needs meant at the time when it was listed."""

    registry: Registry[T] = field(compare=False, repr=False)
    known: dict[str, T] = field(default_factory=dict, compare=False)
    exact: set[str] = field(default_factory=set, compare=False)
    """Those of `known` that were given as objects, so that no namesake may stand in for them."""
    awaited: dict[str, int] = field(default_factory=dict, compare=False)
    """For each name that was still to be registered, how often it had been registered before."""
    is_by_function: bool = field(default=False, compare=False)
    """Whether the tool itself was listed, and not its name. Listing it again changes nothing."""

    def pin(self, tool: T) -> Self:
        """Pin a tool, and the tools that it depends on or navigates to."""
        registry = self.registry
        if tool.function:
            self.known[tool.name] = tool
        waiting = [tool.name] * tool.is_function + tool.needed_tools()
        for name in waiting:  # the list grows during the loop
            if name in self.known or name in self.awaited:
                continue
            if name in registry.tools and name not in registry.listed_first:
                self.known[name] = registry.tools[name]
                waiting += registry.tools[name].needed_tools()
            else:
                registry.awaiting[name] = self
                self.awaited[name] = registry.counts[name]
        return self

    def has(self, name: str) -> bool:
        return name in self.known or name in self.registry.tools

    def registration(self, name: str) -> T:
        """Return the tool that a name means. Raises a ValueError if that is none, or unclear."""
        if not self.has(name):
            problem = unknown_name("tool", name, self.registry.tools)
            raise ValueError(f"{problem} Import the module that registers it.")
        if name in self.awaited and self.registry.counts[name] > self.awaited[name] + 1:
            raise ValueError(
                f"Several functions were registered as {name!r} after it was listed by name. "
                "List the function itself."
            )
        return self.known.get(name) or self.registry.tools[name]

    def __deepcopy__(self, _: object) -> Self:
        return self  # a copy of an app runs the same functions


def _share_a_module(*functions: Callable[..., Any]) -> bool:
    """Whether the functions come from one module, even if that was both run and imported."""
    inner = [inspect.unwrap(each.func if isinstance(each, partial) else each) for each in functions]
    files = {getattr(each, "__globals__", {}).get("__file__") or id(each) for each in inner}
    return len(files) == 1 or len({each.__module__ for each in inner}) == 1


def _full_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', function)}"
