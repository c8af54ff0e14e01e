"""What an agent is told about its job."""

from pydantic import AliasChoices, Field

from onceward.app.base import AppModel


class Prompt(AppModel):
    system: str | None = None
    custom: str | None = Field(default=None, validation_alias=AliasChoices("custom", "content"))
    instructions: list[str] = Field(default=[])

    @property
    def content(self) -> str | None:
        return self.custom
