"""What an agent is told about its job."""

from pydantic import AliasChoices, Field

from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.builder import Adds, Builder, Sets


class Prompt(Model):
    system: str | None = None
    custom: str | None = Field(default=None, validation_alias=AliasChoices("custom", "content"))
    instructions: list[str] = Field(default=[])

    @property
    def content(self) -> str | None:
        return self.custom


class PromptBuilder(Builder):
    set_system = Sets[str]()
    set_custom = Sets[str]()
    set_instructions = Sets[list[str]]()
    set_instruction = Adds[str]("instructions")
