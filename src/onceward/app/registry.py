"""The registry of Python tools, and which registration a listed tool stands for.

A name can be registered again, as when a function builds one app for each tenant. Each app must
still run its own function, so listing a tool pins the registrations that it needs.
"""

import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from onceward._base.suggestions import unknown_name

if TYPE_CHECKING:
    from onceward.app.tool import Tool

ToolsRegistry: "dict[str, Tool]" = {}

_ON_FUNCTION = "__onceward_tool__"
_registrations: Counter[str] = Counter()
_awaiting: "WeakValueDictionary[str, Pins]" = WeakValueDictionary()
_listed_first: set[str] = set()
"""The names whose latest registration came after a listing of them. In such a program, the next
listing also waits for the next registration."""


def register(tool: "Tool", function: Callable[..., Any]) -> None:
    """Raises a ValueError if another module has registered a tool of this name."""
    earlier = ToolsRegistry.get(tool.name)
    if earlier and earlier.function and not _are_neighbours(earlier.function, function):
        both = f"{_full_name(earlier.function)} and {_full_name(function)}"
        raise ValueError(f"Two tools are named {tool.name!r}: {both}.")
    _registrations[tool.name] += not (earlier and earlier.function == function)
    (_listed_first.add if _awaiting.pop(tool.name, None) else _listed_first.discard)(tool.name)
    ToolsRegistry[tool.name] = tool.run_by(function)
    with suppress(AttributeError):  # a bound method takes no attribute
        setattr(function, _ON_FUNCTION, tool)


def registration_of(function: Callable[..., Any]) -> "Tool":
    """How a function was registered, even if another has taken its name since."""
    for tool in (*ToolsRegistry.values(), getattr(function, _ON_FUNCTION, None)):
        if tool and tool.function == function:
            return tool
    raise ValueError(f"decorate {getattr(function, '__name__', function)} with @Tool.register")


@dataclass
class Pins:
    """What the names that one listed tool needs meant when it was listed."""

    known: "dict[str, Tool]" = field(default_factory=dict, compare=False)
    awaited: dict[str, int] = field(default_factory=dict, compare=False)
    """For each name that was still to be registered, how often it had been before."""
    is_by_function: bool = field(default=False, compare=False)
    """The function itself was listed, so listing this tool again changes nothing."""

    def pin(self, tool: "Tool") -> Self:
        """Pin a tool, and those that it depends on or navigates to."""
        if tool.function:
            self.known[tool.name] = tool
        waiting = [tool.name] * tool.is_function + _leaned_on(tool)
        for name in waiting:  # which grows meanwhile
            if name in self.known or name in self.awaited:
                continue
            if name in ToolsRegistry and name not in _listed_first:
                self.known[name] = ToolsRegistry[name]
                waiting += _leaned_on(ToolsRegistry[name])
            else:
                _awaiting[name] = self
                self.awaited[name] = _registrations[name]
        return self

    def has(self, name: str) -> bool:
        return name in self.known or name in ToolsRegistry

    def registration(self, name: str) -> "Tool":
        """Raises a ValueError if there is none, or if it is unclear which one is meant."""
        if not self.has(name):
            problem = unknown_name("tool", name, ToolsRegistry)
            raise ValueError(f"{problem} Import the module that registers it.")
        if name in self.awaited and _registrations[name] > self.awaited[name] + 1:
            raise ValueError(
                f"Several functions were registered as {name!r} after it was listed by name. "
                "List the function itself."
            )
        return self.known.get(name) or ToolsRegistry[name]

    def __deepcopy__(self, _: object) -> Self:
        return self  # a copy of an app runs the same functions


def pins_of(tool: "Tool") -> Pins:
    return tool._pins


def _leaned_on(tool: "Tool") -> list[str]:
    return [each.tool for each in (*(tool.depends_on or ()), tool.navigates_to) if each]


def _are_neighbours(*functions: Callable[..., Any]) -> bool:
    """Whether they come from one module, even if that was both run and imported."""
    inner = [inspect.unwrap(function) for function in functions]
    files = {getattr(each, "__globals__", {}).get("__file__") or id(each) for each in inner}
    return len(files) == 1 or len({each.__module__ for each in inner}) == 1


def _full_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', function)}"
