"""Namespaces, which group an app's variables."""

from onceward.app.base import AppModel
from onceward.definition.settings import Name


class AppNamespace(AppModel):
    """A named group of variables, such as those of one backend.

    A tool that lists namespaces sees only the variables in those namespaces, in `default`, or in no
    namespace.
    """

    name: Name
    """The name that variables and tools list in their `namespaces`."""
    description: str | None = None
    """A note on what the variables are for."""
