"""A named group of variables, such as those of one backend."""

from agent_runtime.settings import Name
from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.builder import Builder, Sets


class AppNamespace(Model):
    name: Name
    description: str | None = None


class AppNamespaceBuilder(Builder):
    set_name = Sets[str]()
    set_description = Sets[str]()
