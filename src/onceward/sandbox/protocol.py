"""What a platform and its sandbox agree on, besides MCP.

The tools are `open`, `run`, `respond`, `read` and `answer`. Each gives an ending: a `result`, a
`fault`, or what was `raised`.
"""

from typing import Any

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, ToolError, ToolFault, ToolRaised

ASKS = "onceward/ask"
"""The logger of those notifications that are questions. Each is met by a call of `answer`."""
MAX_MESSAGE = 128 * 2**20
KEY, LISTEN, SITE, MEMORY = (
    f"ONCEWARD_SANDBOX_{name}" for name in ("KEY", "LISTEN", "SITE", "MEMORY")
)
"""Its environment variables: its key, a socket's path or HOST:PORT, its requirements, and bytes."""
COMMAND = ("-P", "-m", "onceward.sandbox")


def ending_of(error: BaseException) -> Json:
    if not isinstance(error, ToolFault):
        return {"raised": type(error).__name__, "message": str(error)}
    return {
        "fault": vars(error),
        "message": str(error),
        "is_harmless": isinstance(error, ToolError),
        "was_raised": isinstance(error, ToolRaised),
    }


def result_of(ending: Json) -> Any:
    """The result in an ending. If it has none, this raises what was raised in the sandbox."""
    if "result" in ending:
        return ending["result"]
    try:
        error = _error_in(ending)
    except (LookupError, TypeError, ValueError, AttributeError):
        error = ToolFault("The app's sandbox gave an answer that cannot be read.")
    raise error


def _error_in(ending: Json) -> Exception:
    if not (fault := ending.get("fault")):
        raised: Exception = type(ending["raised"], (Raised,), {})(ending["message"])
        return raised
    is_harmless, was_raised = ending["is_harmless"] is True, ending.get("was_raised")
    return (ToolError if is_harmless else ToolRaised if was_raised else ToolFault)(
        ending["message"],
        code=ErrorCode(fault["code"] if fault["code"].startswith("TOOL_") else "TOOL_FAILED"),
        status=fault["status"] and int(fault["status"]),
        retryable=bool(fault["retryable"]),
        retry_after=fault["retry_after"] and float(fault["retry_after"]),
        diagnosis=str(fault.get("diagnosis") or "") or None,
    )


class Raised(Exception):
    """An exception of the app's code. Each bears the name that it had there."""
