"""How an app, an agent or a tool is pictured."""

from typing import Literal

from onceward.app.base import AppModel

IconType = Literal["human", "logo", "icon"]


class Icon(AppModel):
    name: str = ""
    color: str | None = None
    """A CSS colour or gradient."""
    type: IconType = "icon"
