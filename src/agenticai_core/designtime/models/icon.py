"""A second import path for `onceward.app.icon`, with its builders."""

from agenticai_core.designtime.models.builder import Builder, Sets
from onceward.app.icon import Icon, IconType

__all__ = ["Icon", "IconBuilder"]


class IconBuilder(Builder):
    """Collects the arguments for `Icon(**builder.build())`."""

    set_name = Sets[str]()
    set_color = Sets[str]()
    set_type = Sets[IconType]()
