"""The icon of an app, an agent or a tool."""

from typing import Literal

from onceward.app.base import AppModel

IconType = Literal["human", "logo", "icon"]


class Icon(AppModel):
    """How the console pictures an app, an agent or a tool."""

    name: str = ""
    """The icon's name, which the console shows as a tooltip."""
    color: str | None = None
    """The background, as a CSS colour or gradient."""
    type: IconType = "icon"
    """The style of the icon."""
