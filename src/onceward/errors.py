"""The exceptions that Onceward raises, and the codes that classify every error."""

from enum import StrEnum
from typing import Any

from onceward._base.distribution import are_installed, missing_extra_message


class ErrorCode(StrEnum):
    """The kind of an error, found in `OncewardError.code` and in `Result.error.code`.

    Each code is a string, so `error.code == "TOOL_TIMEOUT"` works. The text under each code says
    what it means, and then what to do about it.
    """

    CONFIG_INVALID = "CONFIG_INVALID"
    """The app, its `config.yml`, an option or the installation is wrong, or a runtime is used from
    the wrong process or event loop.

    Fix each entry of `details["problems"]`. `onceward check` lists an app's mistakes without
    running it.
    """

    INPUT_INVALID = "INPUT_INVALID"
    """An argument of the call is invalid, or passes a limit.

    Correct the argument that the message names.
    """
    INPUT_BLOCKED = "INPUT_BLOCKED"
    """A guardrail blocked the user's message, or a call of `invoke`.

    Show the message to the user, who can ask in another way.
    """
    INPUT_SELECTION_INVALID = "INPUT_SELECTION_INVALID"
    """The choice is not one of the selection's options.

    Answer with the `id` of an option. The question still stands.
    """
    INPUT_SELECTION_STALE = "INPUT_SELECTION_STALE"
    """The selection has expired or was replaced, or its context or tool has changed.

    Have the user make the request again.
    """

    SESSION_ID_INVALID = "SESSION_ID_INVALID"
    """The session id has a form that is not allowed.

    Use 1 to 200 letters, digits, hyphens or underscores.
    """
    SESSION_BUSY = "SESSION_BUSY"
    """Another call held the session for longer than `session.wait_ms`.

    Try again with the same `request_id`.
    """
    SESSION_LEASE_LOST = "SESSION_LEASE_LOST"
    """This process stalled for so long that another took the session over.

    Try again with the same `request_id`. If it recurs, look for an async tool that blocks the event
    loop.
    """
    SESSION_TURN_TIMEOUT = "SESSION_TURN_TIMEOUT"
    """The call passed its `timeout`, or was cancelled. An action that had started still runs to its
    end.

    Try again with the same `request_id`, which reports such an action and does not repeat it.
    """
    SESSION_TURN_FAILED = "SESSION_TURN_FAILED"
    """The turn met an unexpected exception.

    Read its traceback in the standard logger `agent_runtime`. Check `effects` before you ask again.
    """
    SESSION_STORE_UNAVAILABLE = "SESSION_STORE_UNAVAILABLE"
    """The database is down, full or locked, or did not answer within 10 seconds.

    Restore the database's service, and then repeat the call with the same `request_id` or key.
    """
    SESSION_STORE_DAMAGED = "SESSION_STORE_DAMAGED"
    """Something that was stored cannot be read. The message says what.

    Keep a copy of the database. If only one session is damaged, the user can go on in another.
    Otherwise restore a backup.
    """

    AUTH_REQUIRED = "AUTH_REQUIRED"
    """A tool needs a signed-in user, or that user's token.

    Have the user sign in, and repeat the call with `user_id` or `auth`.
    """
    AUTH_REJECTED = "AUTH_REJECTED"
    """The session or the action is another user's, the session is bound to another customer, or the
    caller may not do this.

    Use a new session for each user, and have someone other than its user review an action.
    """

    MODEL_NOT_CONFIGURED = "MODEL_NOT_CONFIGURED"
    """There is no model, or its key, name or address is missing or wrong.

    Set the variable or the option that the message names.
    """
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE"
    """The model could not be reached, or gave no whole reply, even after retries.

    Try again later, or give the model `fallbacks`.
    """
    MODEL_REJECTED = "MODEL_REJECTED"
    """The provider refused the request, or it cannot fit the model's window. That message is not
    sent to the model again.

    Read the provider's reason in the message. Send a shorter message, or fewer attachments.
    """
    MODEL_STEP_LIMIT = "MODEL_STEP_LIMIT"
    """The model did not finish within the steps that one turn may take.

    Look for a loop in the turn's tool calls. If there is none, raise `session.max_steps` or the
    agent's `max_iterations`.
    """
    MODEL_AGENT_FAILED = "MODEL_AGENT_FAILED"
    """A custom agent or orchestrator raised an exception, timed out, or named an unknown agent.

    Read the log, and fix that code.
    """
    MODEL_OUTPUT_INVALID = "MODEL_OUTPUT_INVALID"
    """The model's answer did not fit the agent's `output_type`, even after repairs.

    Simplify the type, describe it in the instructions, or raise `max_repairs`.
    """
    MODEL_ANSWER_BLOCKED = "MODEL_ANSWER_BLOCKED"
    """A guardrail blocked the model's answer.

    Show the guardrail's message. Actions of that turn still stand, and are in `effects`.
    """

    TOOL_NOT_FOUND = "TOOL_NOT_FOUND"
    """There is no tool of that name that this caller may use.

    Check the name, and that the app or the ledger was given the tool.
    """
    TOOL_FAILED = "TOOL_FAILED"
    """The tool or its backend refused the call, or a check did.

    Show the message. If the tool has a declared effect, nothing has happened, and the user can ask
    again.
    """
    TOOL_TIMEOUT = "TOOL_TIMEOUT"
    """The tool did not answer within its timeout.

    Check its backend, or raise the tool's `timeout`.
    """
    TOOL_OUTPUT_INVALID = "TOOL_OUTPUT_INVALID"
    """The tool's result cannot be used, because it is unreadable, too large or breaks its schema.

    Fix the tool or the schema. An action that gave such a result has still succeeded, so do not
    repeat it.
    """
    TOOL_CIRCUIT_OPEN = "TOOL_CIRCUIT_OPEN"
    """The tool's backend has failed repeatedly, so calls are paused. Nothing was sent.

    Try again after `circuit_breaker.reset_ms`.
    """
    TOOL_EXECUTION_UNCERTAIN = "TOOL_EXECUTION_UNCERTAIN"
    """This action, or an earlier one that blocks it, may have taken effect.

    Do not send it again. Look it up in your backend, and record what you find with `resolve` or in
    the console's inbox.
    """
    TOOL_EXECUTION_PARTIAL = "TOOL_EXECUTION_PARTIAL"
    """Some steps of a saga took effect, and it can neither go on nor be undone.

    Have staff `retry` the saga, or finish it by hand and `resolve` it.
    """

    DEPENDENCY_FAILED = "DEPENDENCY_FAILED"
    """A tool that had to run first, to fill an input, has failed. Nothing was proposed.

    Fix that tool or its backend, and ask again.
    """
    DEPENDENCY_EMPTY = "DEPENDENCY_EMPTY"
    """A tool that had to give options gave none.

    Tell the user that there is nothing to choose from.
    """
    DEPENDENCY_UNMET = "DEPENDENCY_UNMET"
    """A guard has no value for an input, such as a binding that no tool has set yet.

    Run the tool that gives the value first, or correct the guard's path.
    """

    CONFIRMATION_STALE = "CONFIRMATION_STALE"
    """The approval has expired or was replaced, or its context or tool has changed. Nothing was
    sent.

    Have the user make the request again, and approve the new proposal.
    """
    CONFIRMATION_DECLINED = "CONFIRMATION_DECLINED"
    """Staff declined the action.

    Tell the user. The audit trail has the reviewer's reason.
    """

    RATE_LIMITED = "RATE_LIMITED"
    """The user has reached the rate limit that `details["limit"]` names.

    Wait for the window to pass, or raise that limit.
    """
    RATE_BUDGET_EXCEEDED = "RATE_BUDGET_EXCEEDED"
    """The next model call could pass the budget that `details` names.

    Start a new session or wait for the next day, as that budget requires, or raise it.
    """
    RATE_ACTION_LIMIT = "RATE_ACTION_LIMIT"
    """The action would pass one of its tool's limits, and was not sent.

    Show the message, which says how much is left. The user can ask for less, or wait.
    """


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
