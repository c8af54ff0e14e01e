"""What can go wrong. A code's prefix says where the fault lies."""

from enum import StrEnum
from typing import Any

from onceward._base.distribution import are_installed, missing_extra_message


class ErrorCode(StrEnum):
    CONFIG_INVALID = "CONFIG_INVALID"

    INPUT_INVALID = "INPUT_INVALID"
    INPUT_BLOCKED = "INPUT_BLOCKED"
    INPUT_SELECTION_INVALID = "INPUT_SELECTION_INVALID"
    INPUT_SELECTION_STALE = "INPUT_SELECTION_STALE"

    SESSION_ID_INVALID = "SESSION_ID_INVALID"
    SESSION_BUSY = "SESSION_BUSY"
    SESSION_LEASE_LOST = "SESSION_LEASE_LOST"
    SESSION_TURN_TIMEOUT = "SESSION_TURN_TIMEOUT"
    SESSION_TURN_FAILED = "SESSION_TURN_FAILED"
    SESSION_STORE_UNAVAILABLE = "SESSION_STORE_UNAVAILABLE"
    SESSION_STORE_DAMAGED = "SESSION_STORE_DAMAGED"

    AUTH_REQUIRED = "AUTH_REQUIRED"
    AUTH_REJECTED = "AUTH_REJECTED"

    MODEL_NOT_CONFIGURED = "MODEL_NOT_CONFIGURED"
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE"
    MODEL_REJECTED = "MODEL_REJECTED"
    MODEL_STEP_LIMIT = "MODEL_STEP_LIMIT"
    MODEL_AGENT_FAILED = "MODEL_AGENT_FAILED"

    MODEL_OUTPUT_INVALID = "MODEL_OUTPUT_INVALID"
    MODEL_ANSWER_BLOCKED = "MODEL_ANSWER_BLOCKED"
    TOOL_NOT_FOUND = "TOOL_NOT_FOUND"
    TOOL_FAILED = "TOOL_FAILED"
    TOOL_TIMEOUT = "TOOL_TIMEOUT"
    TOOL_OUTPUT_INVALID = "TOOL_OUTPUT_INVALID"
    TOOL_CIRCUIT_OPEN = "TOOL_CIRCUIT_OPEN"
    TOOL_EXECUTION_UNCERTAIN = "TOOL_EXECUTION_UNCERTAIN"

    DEPENDENCY_FAILED = "DEPENDENCY_FAILED"
    DEPENDENCY_EMPTY = "DEPENDENCY_EMPTY"
    DEPENDENCY_UNMET = "DEPENDENCY_UNMET"

    CONFIRMATION_STALE = "CONFIRMATION_STALE"

    CONFIRMATION_DECLINED = "CONFIRMATION_DECLINED"
    RATE_LIMITED = "RATE_LIMITED"
    RATE_BUDGET_EXCEEDED = "RATE_BUDGET_EXCEEDED"


class OncewardError(Exception):
    """Raised by creation and by operators' calls. Conversation calls return it as a result."""

    diagnosis: str | None = None
    """More about the cause, such as an address or an exception's text. It is for operators, and
    is kept out of what users and models read."""

    def __init__(self, code: ErrorCode, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message), vars(self)


def config_error(problems: list[str]) -> OncewardError:
    """One error for all that is wrong with a definition."""
    listed = "".join(f"\n  {problem}" for problem in problems)
    message = problems[0] if len(problems) == 1 else f"{len(problems)} problems:{listed}"
    return OncewardError(ErrorCode.CONFIG_INVALID, message, problems=problems)


def input_error(message: str, **details: Any) -> OncewardError:
    return OncewardError(ErrorCode.INPUT_INVALID, message, **details)


def missing_extra(what: str, extra: str) -> OncewardError:
    """Return the error for a feature whose extra is not installed. It names the `pip` command."""
    return config_error([missing_extra_message(what, extra)])


def require_extra(what: str, extra: str, *modules: str) -> None:
    """Raise `missing_extra(what, extra)` unless all of these top-level modules are installed."""
    if not are_installed(*modules):
        raise missing_extra(what, extra)


class ToolFault(Exception):
    """A call broke off, and may or may not have taken effect.

    The user and the model read the message. Only operators read the `diagnosis`.
    """

    def __init__(
        self,
        message: object = "",
        *,
        code: ErrorCode = ErrorCode.TOOL_FAILED,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        diagnosis: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after
        self.diagnosis = diagnosis


class ToolRaised(ToolFault):
    """Code outside this process raised an error whose message is meant for the model.

    It counts as a Python tool's exception does: `unknown` for a declared effect, else `failed`.
    """


class ToolError(ToolFault):
    """Raise this from a tool to say that nothing happened, and why. The model reads the message."""
