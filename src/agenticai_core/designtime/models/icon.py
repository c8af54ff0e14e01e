"""How an app, an agent or a tool is pictured."""

from typing import Literal

from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.builder import Builder, Sets

IconType = Literal["human", "logo", "icon"]


class Icon(Model):
    name: str = ""
    color: str | None = None
    """A CSS colour or gradient."""
    type: IconType = "icon"


class IconBuilder(Builder):
    set_name = Sets[str]()
    set_color = Sets[str]()
    set_type = Sets[IconType]()
