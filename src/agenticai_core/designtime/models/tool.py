"""A second import path for `onceward.app.tool` and `ToolError`, with `ToolBuilder`."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward._base.json_values import Json
from onceward.app.icon import Icon
from onceward.app.tool import CodeType, Property, Tool, ToolsRegistry, ToolType
from onceward.definition.declaration import Effect
from onceward.errors import ToolError

__all__ = ["CodeType", "Tool", "ToolBuilder", "ToolError", "ToolType", "ToolsRegistry"]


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
