"""A named group of variables, such as those of one backend."""

from onceward.app.base import AppModel
from onceward.definition.settings import Name


class AppNamespace(AppModel):
    name: Name
    description: str | None = None
