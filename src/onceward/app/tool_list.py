"""What may stand in an agent's or an app's `tools`, and the `Tool` that each entry becomes."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from onceward.app.registry import Pins
from onceward.app.tool import Tool, pins_of, registry, with_pins
from onceward.app.typed.tools import TypedTool, as_typed_tool

AnyTool = TypedTool | Tool | Callable[..., Any] | str


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return Tool(name=given)
    if not (callable(given) or isinstance(given, TypedTool)):
        return given
    if callable(given) and (registered := registry.registration_of(given)):
        pins = Pins(registry, is_by_function=True).pin(registered)
        return with_pins(Tool(name=registered.name), pins)
    return as_typed_tool(given).listed()


def _pinned(tool: Tool) -> Tool:
    """Pin a listed name. A tool that another agent lists is copied if its meaning has changed."""
    if (earlier := pins_of(tool)).is_by_function:
        return tool
    pins = Pins(registry).pin(tool)
    if (earlier.known or earlier.awaited) and vars(earlier) != vars(pins):
        tool = tool.model_copy()
    return with_pins(tool, pins)


ListedTool = Annotated[Tool, BeforeValidator(_listed), AfterValidator(_pinned)]
