"""The types that say how a tool call ended."""

from dataclasses import dataclass, field
from typing import Any, Literal

from onceward._base.json_values import Json
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode


@dataclass(frozen=True, slots=True)
class Failure:
    """What went wrong in a call or a turn."""

    code: ErrorCode
    message: str
    details: Json = field(default_factory=dict)
    diagnosis: str | None = None
    """Detail for operators, such as an exception's text. Users and models read `message`."""

    @property
    def diagnosed(self) -> str:
        """The message followed by the diagnosis, for operators."""
        is_more = self.diagnosis and self.diagnosis not in self.message
        return f"{self.message} {self.diagnosis}" if is_more else self.message


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a tool call ended.

    A call that is `invalid` (a wrong tool or wrong arguments) or `blocked` (an earlier action is
    still open) never ran. A call that `succeeded` can also have a `failure`, if it took effect but
    its output cannot be used or shown.
    """

    state: Literal[
        "succeeded",
        "failed",
        "unknown",
        "declined",
        "invalid",
        "blocked",
        "awaiting_review",
        "scheduled",
        "pending",
        "partial",
    ]
    data: Any = None
    failure: Failure | None = None
    note: str | None = None
    """What else must be said: when a scheduled action runs, or how a saga's steps stand."""


def unusable(tool: ToolSpec, reason: str, diagnosis: str | None = None) -> Outcome:
    """Return the outcome of a call that returned output which cannot be used.

    The tool did return, so an effect has happened and counts as `succeeded`. A read-only call has
    nothing to give but its output, so it has `failed`.
    """
    message = f"{tool.name} ran, but its output cannot be used: {reason[:500]}"
    failure = Failure(ErrorCode.TOOL_OUTPUT_INVALID, message, diagnosis=diagnosis)
    return Outcome("failed" if tool.is_read_only else "succeeded", failure=failure)


def failed_dependency(tool: str, dependency: str, cause: Failure) -> Outcome:
    """Return the outcome of a call that was not made, because a tool that it needs failed."""
    message = f"{tool} needs {dependency}, which failed: {cause.message}"
    details = {"tool": dependency, "cause": cause.code, **cause.details}
    failure = Failure(ErrorCode.DEPENDENCY_FAILED, message, details, cause.diagnosis)
    return Outcome("failed", failure=failure)


def uncertain(tool: str, reason: str, diagnosis: str | None = None) -> Outcome:
    """Return the `unknown` outcome of a call that may or may not have taken effect."""
    message = f"It is not known whether {tool} took effect. {reason}".strip()
    failure = Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message, diagnosis=diagnosis)
    return Outcome("unknown", failure=failure)
