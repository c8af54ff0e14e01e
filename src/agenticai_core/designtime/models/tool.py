"""A second import path for `onceward.app.tool` and `ToolError`, with `ToolBuilder`."""

from typing import Self

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward._base.json_values import Json
from onceward.app.agent import Agent
from onceward.app.base import AppModel
from onceward.app.icon import Icon
from onceward.app.tool import CodeType, Property, Tool, ToolsRegistry, ToolType
from onceward.app.tool_list import AnyTool
from onceward.definition.declaration import Effect
from onceward.errors import ToolError

__all__ = ["CodeType", "Tool", "ToolBuilder", "ToolError", "ToolMeta", "ToolType", "ToolsRegistry"]


class ToolMeta(AppModel):
    """A tool's name, type and description, without its code or its settings."""

    name: str
    type: ToolType = ToolType.MCP
    description: str = ""

    @classmethod
    def from_tool(cls, tool: AnyTool) -> Self:
        """Describe a tool, given in any form that `Agent(tools=...)` accepts."""
        [listed] = Agent(name="Any", tools=[tool]).tools
        known = ToolsRegistry.get(listed.name, listed) if listed.is_function else listed
        function = listed.python_function or known.python_function
        about = listed.description or known.description or (function and function.description)
        return cls(name=listed.name, type=listed.type, description=about or "")


class ToolBuilder(Builder):
    """Collects the arguments for `Tool(**builder.build())`."""

    set_name = Sets[str]()
    set_description = Sets[str]()
    set_type = Sets[ToolType | str]()
    set_icon = Sets[Icon]()
    set_code_type = Sets[CodeType | str]()
    set_func = Sets[str]()
    set_return_direct = Sets[bool]()
    set_properties = Sets[list[Property]]()
    set_property = Adds[Property]("properties")
    set_input_schema = Sets[Json]()
    set_server = Sets[str | list[str] | Json]()
    set_allowed_hosts = Sets[list[str]]()
    set_sources = Sets[list[str]]()
    set_request = Sets[Json]()
    set_namespaces = Sets[list[str]]()
    set_effect = Sets[Effect]()
    set_confirm = Sets[bool]()
    set_idempotent = Sets[bool]()
    set_timeout = Sets[float]()
    set_version = Sets[int | str]()
