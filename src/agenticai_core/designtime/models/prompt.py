"""A second import path for `onceward.app.prompt`, with its builders."""

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward.app.prompt import Prompt

__all__ = ["Prompt", "PromptBuilder"]


class PromptBuilder(Builder):
    """Collects the arguments for `Prompt(**builder.build())`."""

    set_system = Sets[str]()
    set_custom = Sets[str]()
    set_instructions = Sets[list[str]]()
    set_instruction = Adds[str]("instructions")
