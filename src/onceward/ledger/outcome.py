"""How a tool call ended."""

from dataclasses import dataclass, field
from typing import Any, Literal

from onceward._base.json_values import Json
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode


@dataclass(frozen=True, slots=True)
class Failure:
    code: ErrorCode
    message: str
    details: Json = field(default_factory=dict)
    diagnosis: str | None = None
    """For operators only, such as an exception's text. Users and models read the message."""

    @property
    def diagnosed(self) -> str:
        """The message as operators read it."""
        is_more = self.diagnosis and self.diagnosis not in self.message
        return f"{self.message} {self.diagnosis}" if is_more else self.message


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a call ended. `invalid` and `blocked` calls never ran."""

    state: Literal[
        "succeeded", "failed", "unknown", "declined", "invalid", "blocked", "awaiting_review"
    ]
    data: Any = None
    failure: Failure | None = None


def unusable(tool: ToolSpec, reason: str, diagnosis: str | None = None) -> Outcome:
    """The call returned, so an effect has happened, whatever became of its output."""
    message = f"{tool.name} ran, but its output cannot be used: {reason[:500]}"
    failure = Failure(ErrorCode.TOOL_OUTPUT_INVALID, message, diagnosis=diagnosis)
    return Outcome("failed" if tool.is_read_only else "succeeded", failure=failure)


def uncertain(tool: str, reason: str, diagnosis: str | None = None) -> Outcome:
    message = f"It is not known whether {tool} took effect. {reason}".strip()
    failure = Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, diagnosis=diagnosis)
    return Outcome("unknown", failure=failure)
