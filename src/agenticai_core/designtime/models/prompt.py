"""What an agent is told about its job."""

from pydantic import AliasChoices, Field

from agenticai_core.designtime.models.base import Model


class Prompt(Model):
    system: str | None = None
    custom: str | None = Field(default=None, validation_alias=AliasChoices("custom", "content"))
    instructions: list[str] = Field(default=[])

    @property
    def content(self) -> str | None:
        return self.custom
