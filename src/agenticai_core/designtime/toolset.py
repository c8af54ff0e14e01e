"""The tools that an app's agents list, and those that these lean on, in the one tool shape."""

from typing import Any

from agent_core.errors import unknown_name
from agent_core.types import Json
from agent_runtime import rules, validation
from agent_runtime.definition import EffectClass, ToolSpec, hints_of
from agent_runtime.tools.python import Function
from agenticai_core.designtime.models.app import App
from agenticai_core.designtime.models.tool import Tool, ToolsRegistry, ToolType


class Toolset:
    def __init__(self, app: App) -> None:
        self.problems: list[str] = []
        self.declared: dict[str, Tool] = {}
        self.specs: dict[str, ToolSpec] = {}
        listed = [(f"Agent {agent.name}", tool) for agent in app.agents for tool in agent.tools]
        listed += [("The app", tool) for tool in app.tools]
        for where, tool in listed:
            self._declare(tool, where)
        waiting = list(self.declared.values())
        for tool in waiting:  # which grows meanwhile
            leaned_on = [
                each.tool for each in (*(tool.depends_on or ()), tool.navigates_to) if each
            ]
            for name in leaned_on:
                if name not in self.declared and name in ToolsRegistry:
                    waiting.append(self.declared.setdefault(name, ToolsRegistry[name]))
            try:
                self.specs[tool.name] = _spec(tool)
            except ValueError as error:
                self.problems.append(f"Tool {tool.name}: {error}")
        unread = {*self.declared, *(tool.name for _, tool in listed)} - self.specs.keys()
        flaws = validation.flaws(self.specs, unread)
        self.problems += [f"Tool {flaw.tool}: {flaw.message}" for flaw in flaws]

    def in_full(self, name: str) -> Tool:
        """A tool with what its function tells, and its defaults, written down."""
        spec = self.specs[name]
        effect = None if spec.effect is EffectClass.UNDECLARED else spec.effect.value
        told = {"description": spec.description, "input_schema": spec.input_schema}
        return self.declared[name].model_copy(update=told | {"effect": effect})

    def _declare(self, listed: Tool, where: str) -> None:
        if listed.type is not ToolType.MCP:
            self.problems.append(f"{where}: Tools of the type {listed.type} cannot be run.")
            return
        if not (registered := ToolsRegistry.get(listed.name)):
            problem = unknown_name("tool", listed.name, ToolsRegistry)
            self.problems.append(f"{where}: {problem} Import the module that registers it.")
            return
        tool = registered.model_copy(update=_given(**dict(listed)))
        if self.declared.setdefault(tool.name, tool) != tool:
            self.problems.append(
                f"{where}: The tool {tool.name} is also listed with other settings."
            )


def _spec(tool: Tool) -> ToolSpec:
    assert tool.function
    function = Function(tool.function)
    retry = tool.retry or rules.Retry()
    return ToolSpec(
        name=tool.name,
        description=tool.description or function.description,
        input_schema={"type": "object"} | (_schema(tool) or function.schema()),
        run=function.run,
        check=function.check,
        # What is worth confirming has an effect, and its failures must be read as an effect's.
        effect=EffectClass(tool.effect or ("side-effect" if tool.confirm else "undeclared")),
        confirmation=rules.Confirmation(
            **_given(required=tool.confirm, ttl_ms=tool.confirmation_ttl_ms, preview=tool.preview)
        ),
        rules=rules.Rules(
            **_given(**{name: getattr(tool, name) for name in rules.Rules.model_fields})
        ),
        retry=retry.model_copy(update=_given(idempotent=tool.idempotent)),
        hints=hints_of(tool.trigger_hints or (), tool.keywords or {}),
        **_given(
            title=tool.title,
            recovery=tool.recovery,
            resend_window_ms=tool.idempotency_window_ms,
            timeout=tool.timeout,
            internal=tool.internal,
            return_direct=tool.return_direct,
        ),
    )


def _schema(tool: Tool) -> Json | None:
    if tool.input_schema or tool.properties is None:
        return tool.input_schema
    fields = {
        each["property"]: {k: v for k, v in each.items() if k not in ("property", "required")}
        for each in tool.properties
    }
    required = [each["property"] for each in tool.properties if each.get("required")]
    return {"properties": fields, "required": required, "additionalProperties": False}


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
