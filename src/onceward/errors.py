"""The exceptions that Onceward raises, and the codes that classify every error."""

from enum import StrEnum
from typing import Any

from onceward._base.distribution import are_installed, missing_extra_message


class ErrorCode(StrEnum):
    """The kind of an error, found in `OncewardError.code` and in `Result.error.code`.

    Each code is a string, so `error.code == "TOOL_TIMEOUT"` works. Its prefix says where the
    problem lies:

    - `CONFIG_`: the app, its `config.yml`, an option or the installation is wrong.
    - `INPUT_`: an argument of the call is invalid, a guardrail blocked the message, or a selection
      is not one of the options or is out of date.
    - `SESSION_`: the session id is invalid, another turn holds the session, the turn timed out or
      met an unexpected exception, or the database is unavailable or damaged.
    - `AUTH_`: a tool needs the user's token, or the session belongs to someone else.
    - `MODEL_`: the model is not set up, cannot be reached, refused the request, did not finish, or
      gave an answer that failed its schema or a guardrail. A custom agent's failure is here too.
    - `TOOL_`: a tool does not exist or gave no usable result. `TOOL_EXECUTION_UNCERTAIN` means that
      this action, or an earlier one that blocks it, may have taken effect.
      `TOOL_EXECUTION_PARTIAL` means that some steps of a saga did, and others did not.
    - `DEPENDENCY_`: a guard could not fill one of a tool's inputs.
    - `CONFIRMATION_`: the confirmation is out of date, or staff declined the action.
    - `RATE_`: a rate limit, a budget or a limit on actions has been reached.
    """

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
    TOOL_EXECUTION_PARTIAL = "TOOL_EXECUTION_PARTIAL"

    DEPENDENCY_FAILED = "DEPENDENCY_FAILED"
    DEPENDENCY_EMPTY = "DEPENDENCY_EMPTY"
    DEPENDENCY_UNMET = "DEPENDENCY_UNMET"

    CONFIRMATION_STALE = "CONFIRMATION_STALE"
    CONFIRMATION_DECLINED = "CONFIRMATION_DECLINED"

    RATE_LIMITED = "RATE_LIMITED"
    RATE_BUDGET_EXCEEDED = "RATE_BUDGET_EXCEEDED"
    RATE_ACTION_LIMIT = "RATE_ACTION_LIMIT"


class OncewardError(Exception):
    """An error from Onceward, with a code for programs and a message for people.

    Creating a runtime raises this error, and so do the calls that operators use. Conversation
    calls, such as `chat` and `confirm`, report it in `Result.error` instead of raising it.

    Args:
        code: The kind of error. Branch on the code, since a message's wording may change.
        message: What went wrong and, where possible, what to do about it.
        **details: More facts for programs, kept in `details`. For example, a `CONFIG_INVALID`
            error lists everything that is wrong in `details["problems"]`.
    """

    diagnosis: str | None = None
    """More about the cause, such as an address or an exception's text. The diagnosis is for
    operators, and is kept out of what users and models read."""

    def __init__(self, code: ErrorCode, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message), vars(self)


def config_error(problems: list[str]) -> OncewardError:
    """Return one `CONFIG_INVALID` error that lists all of these problems."""
    listed = "".join(f"\n  {problem}" for problem in problems)
    message = problems[0] if len(problems) == 1 else f"{len(problems)} problems:{listed}"
    return OncewardError(ErrorCode.CONFIG_INVALID, message, problems=problems)


def input_error(message: str, **details: Any) -> OncewardError:
    """Return an `INPUT_INVALID` error, for an argument that the caller got wrong."""
    return OncewardError(ErrorCode.INPUT_INVALID, message, **details)


def missing_extra(what: str, extra: str) -> OncewardError:
    """Return the error for a feature whose extra is not installed. It names the `pip` command."""
    return config_error([missing_extra_message(what, extra)])


def require_extra(what: str, extra: str, *modules: str) -> None:
    """Raise `missing_extra(what, extra)` unless all of these top-level modules are installed."""
    if not are_installed(*modules):
        raise missing_extra(what, extra)


class ToolFault(Exception):
    """A tool call ended without a result, and may or may not have taken effect.

    Args:
        message: What went wrong. The user and the model read it.
        code: The error code to report.
        status: The HTTP status of the backend's reply, if there was one.
        retryable: Whether another attempt might succeed. The tool's retry policy still decides
            whether one is made.
        retry_after: The seconds that the backend asked to wait before another attempt.
        diagnosis: More about the cause, for operators.
    """

    _reply: Any = None
    """The backend's whole reply as JSON, which the gateway has the ledger keep as `data`."""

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

    The outcome is the same as when a Python tool raises an exception: `unknown` if the tool
    declares a side effect, and `failed` otherwise.
    """


class ToolError(ToolFault):
    """Raise this from a tool to say that the action did not happen, and why.

    The action is recorded as `failed`, so it can safely be proposed again. Any other exception from
    a tool that declares a side effect leaves the outcome `unknown`. Raise `ToolError` only when you
    are certain that nothing changed:

        if amount > balance:
            raise ToolError("The account does not hold that much.")

    Args:
        message: Why the action did not happen. The user and the model read it, so it should hold
            nothing secret.
        code: The error code to report. The default is `TOOL_FAILED`.
        status: The HTTP status of the backend's reply, if there was one.
        retryable: Whether another attempt might succeed. The tool's retry policy still decides
            whether one is made.
        retry_after: The seconds to wait before another attempt.
        diagnosis: More about the cause, which is logged for operators.
    """
