"""A second import path for `onceward.app.variable`, with its builders."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward.app.variable import AppVariable

__all__ = ["AppVariable", "AppVariableBuilder"]


class AppVariableBuilder(Builder):
    """Collects the arguments for `AppVariable(**builder.build())`."""

    set_name = Sets[str]()
    set_value = Sets[str]()
    set_is_secured = Sets[bool]()
    set_hint = Sets[str]()
    set_namespaces = Sets[list[str]]()
    set_namespace = Adds[str]("namespaces")
