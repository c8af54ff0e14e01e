"""Collecting an app's tools, with the tools that their guards need, and completing each one."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.app.app_fields import AppFields
from onceward.app.registry import Pins
from onceward.app.tool import Tool, ToolType, pins_of
from onceward.definition.declaration import IN_CODE
from onceward.ledger.findings import Pending
from onceward.tools.knowledge import tool as knowledge

_ONLY_FOR = {
    ToolType.MCP: ("server",),
    ToolType.INLINE: ("code_type", "func", "allowed_hosts", "memory_limit_mb"),
    ToolType.KNOWLEDGE: ("sources", "top_k", "embeddings"),
    ToolType.CUSTOM: ("request",),
    ToolType.SAGA: ("steps",),
}
_SUPPLY = "Add a config.yml that has it to tool_libraries, or register a function of that name."


class Toolset:
    """Every tool of an app, with its description, schema and effect filled in.

    Attributes:
        tools: The completed tools by name.
        names: The names of all the tools, including those that have a mistake.
        problems: A message for each mistake.
        absent: A message for each library tool that this machine's library lacks, by its name.
    """

    def __init__(
        self, app: AppFields, root: Path, *, libraries: Sequence[Path] = (), is_saved: bool = False
    ) -> None:
        """With `is_saved`, the app came from JSON: its tools are complete, but have no code."""
        self.problems: list[str] = []
        self.tools: dict[str, Tool] = {}
        self.absent: dict[str, str] = {}
        self._paths = [*libraries, *(() if is_saved else (root / p for p in app.tool_libraries))]
        self._is_saved = is_saved
        listed = [(f"Agent {agent.name}", tool) for agent in app.agents for tool in agent.tools]
        listed += [("The app", tool) for tool in app.tools]
        self.names = {tool.name for _, tool in listed}
        waiting = [(where, tool, pins_of(tool)) for where, tool in listed]
        exact: list[tuple[str, Tool]] = []
        for where, tool, pins in waiting:  # the list grows during the loop
            try:
                full = self._declare(tool, pins)
            except ValueError as error:
                self.problems.append(f"{where}: {error}")
                continue
            for name in full.needed_tools():
                if name in pins.exact:
                    exact.append((tool.name, pins.known[name]))
                if name not in self.names and (found := self._find_needed(name, pins)):
                    self.names.add(name)
                    found.internal = True  # no agent lists it, so no model is offered it
                    waiting.append((f"Tool {tool.name}", found, pins))
        self.problems += [
            f"Tool {user} needs {needed.name}, and the app has a different tool of that name."
            for user, needed in exact
            if needed.name in self.tools and not _runs_alike(needed, self.tools[needed.name])
        ]

    @cached_property
    def _library(self) -> dict[str, Tool]:
        from onceward.app.compile.library import library_of
        from onceward.config.document import Document

        return library_of(map(Document.read, self._paths))

    def _find_needed(self, name: str, pins: Pins[Tool]) -> Tool | None:
        """Return a tool that a guard needs and that the app does not list, if it can be found."""
        if name in pins.exact and not pins.known[name].function:
            return pins.known[name].model_copy()
        if pins.has(name) and not self._is_saved:
            return Tool(name=name)
        return Tool(name=name, type=ToolType.LIBRARY) if name in self._library else None

    def _of_its_true_type(self, listed: Tool, pins: Pins[Tool]) -> Tool:
        """Return a custom or library tool as inline code or as a function, if that is what runs."""
        is_bare_custom = listed.type is ToolType.CUSTOM and not listed.request
        if is_bare_custom and listed.func:
            return listed.model_copy(update={"type": ToolType.INLINE})
        is_absent = listed.type is ToolType.LIBRARY and listed.name not in self._library
        if (is_bare_custom or is_absent) and not self._is_saved and pins.has(listed.name):
            return listed.model_copy(update={"type": ToolType.MCP})
        return listed

    def _declare(self, listed: Tool, pins: Pins[Tool]) -> Tool:
        """Add a listed tool, whose own options override those of the tool that it names."""
        listed = self._of_its_true_type(listed, pins)
        name, base = listed.name, listed
        if listed.type is ToolType.LIBRARY:
            if name not in self._library:
                self.absent[name] = f"{unknown_name('library tool', name, self._library)} {_SUPPLY}"
                return listed
            base = self._library[name]
        elif listed.is_function and not self._is_saved:
            base = pins.registration(name)
        own = {field: value for field, value in listed if value is not None and field != "type"}
        own = {k: v for k, v in own.items() if v != IN_CODE or not callable(getattr(base, k))}
        if base.check and not any(map(callable, listed.check or ())):
            own.pop("check", None)  # they are only the names of the registered tool's checks
        if schema := _schema(listed):
            own["input_schema"] = schema
        try:
            tool = _completed(base.model_copy(update=own))
        except ValueError as error:
            raise ValueError(f"Tool {name}: {error}") from None
        if self.tools.setdefault(name, tool).function != tool.function:
            raise ValueError(f"Two different functions are listed as the tool {name}.")
        if self.tools[name] != tool:
            raise ValueError(f"The tool {name} is also listed with other settings.")
        return tool


def _runs_alike(needed: Tool, found: Tool) -> bool:
    """Whether two tools of one name run the same function, code or request."""
    if needed.type is ToolType.LIBRARY:
        return found.type in (ToolType.LIBRARY, ToolType.CUSTOM, ToolType.SAGA)
    fields = ("function", "type", *(field for own in _ONLY_FOR.values() for field in own))
    return all(getattr(needed, field) == getattr(found, field) for field in fields)


def _completed(tool: Tool) -> Tool:
    """Return the tool with the description, schema and effect that its kind implies."""
    for kind, fields in _ONLY_FOR.items():
        for field in (f for f in fields if kind is not tool.type and getattr(tool, f) is not None):
            raise ValueError(f"{field} is only for the type {kind}.")
    description, schema, effect = tool.description, _schema(tool), tool.effect
    if function := tool.python_function:
        if function.signature.guards and not function.applies_guards:
            raise ValueError("Guards in annotations need @tool, in place of Tool.register.")
        found = {
            "pending": tool.pending or function.signature.may_return(Pending) or None,
            "has_typed_inputs": tool.has_typed_inputs or not schema or None,
        }
        description, schema = description or function.description, schema or function.schema()
        tool = tool.model_copy(update=found)
    elif tool.type is ToolType.KNOWLEDGE:
        if schema not in (None, knowledge.SCHEMA):
            raise ValueError("A knowledge tool takes a query, and no other input.")
        description, schema = description or knowledge.DESCRIPTION, knowledge.SCHEMA
        effect = effect or "read-only"
    elif tool.type is ToolType.CUSTOM:
        if not tool.request:
            raise ValueError(
                "A customTool needs a request, a func with a code_type, or a registered function."
            )
        if not (effect := effect or ("read-only" if tool.request.is_safe else None)):
            raise ValueError(f"A {tool.request.method} must state its effect.")
    elif tool.type is ToolType.SAGA and not tool.steps:
        raise ValueError("A saga needs steps.")
    elif tool.type is ToolType.INLINE and not (tool.func and tool.code_type):
        raise ValueError("An inlineTool needs a func and a code_type.")
    implied = {
        "description": description or "",
        "input_schema": {"type": "object"}
        | (schema or ({} if tool.server else {"properties": {}})),
        # A tool that needs approval has an effect, so an exception in it must count as `unknown`.
        "effect": effect or ("side-effect" if tool.confirm or tool.review else None),
    }
    return tool.model_copy(update=implied)


def _schema(tool: Tool) -> Json | None:
    """Return the tool's `input_schema`, or the schema that its `properties` stand for."""
    if tool.input_schema or tool.properties is None:
        return tool.input_schema
    fields = {
        each["property"]: {k: v for k, v in each.items() if k not in ("property", "required")}
        for each in tool.properties
    }
    required = [each["property"] for each in tool.properties if each.get("required")]
    return {"properties": fields, "required": required, "additionalProperties": False}
