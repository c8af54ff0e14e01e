"""An agent's prompt."""

from pydantic import AliasChoices, Field

from onceward.app.base import AppModel


class Prompt(AppModel):
    """What an agent is told about its job.

    The three fields are joined, in order and as paragraphs, into one prompt template.
    """

    system: str | None = None
    """The opening text, which usually states the agent's role."""
    custom: str | None = Field(default=None, validation_alias=AliasChoices("custom", "content"))
    """The text that follows `system`. It can also be given as `content`."""
    instructions: list[str] = Field(default=[])
    """Further rules, each of which becomes a paragraph."""

    @property
    def content(self) -> str | None:
        """Another name for `custom`."""
        return self.custom
