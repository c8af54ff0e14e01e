"""A second import path for `onceward.app.namespace`, with its builders."""

from agenticai_core.designtime.models.builder import Builder, Sets
from onceward.app.namespace import AppNamespace

__all__ = ["AppNamespace", "AppNamespaceBuilder"]


class AppNamespaceBuilder(Builder):
    """Collects the arguments for `AppNamespace(**builder.build())`."""

    set_name = Sets[str]()
    set_description = Sets[str]()
