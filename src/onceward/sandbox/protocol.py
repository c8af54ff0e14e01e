"""What the platform and a sandbox agree on beyond MCP itself.

The sandbox offers the tools `open`, `run`, `respond`, `read` and `answer`. Each returns an
"ending": a JSON object that has a `result`, the fields of a `pending` result, a `fault` (the fields
of a ToolFault), or the name of another exception that was `raised`.
"""

from datetime import timedelta
from typing import Any

from onceward._base.json_values import Json
from onceward.errors import ErrorCode, ToolError, ToolFault, ToolRaised
from onceward.ledger.findings import Pending

ASKS = "onceward/ask"
"""The logger name that marks a log notification as a question. The platform calls `answer`."""
SPANS = "onceward/span"
"""The logger name that marks a log notification as the start or the end of a span."""
MAX_MESSAGE = 128 * 2**20
KEY, LISTEN, SITE, MEMORY = (
    f"ONCEWARD_SANDBOX_{name}" for name in ("KEY", "LISTEN", "SITE", "MEMORY")
)
"""The environment variables that configure a sandbox.

KEY holds its API key, LISTEN a socket's path or HOST:PORT, SITE the folder with the app's
requirements, and MEMORY its memory limit in bytes.
"""
COMMAND = ("-P", "-m", "onceward.sandbox")
"""The arguments for Python that start the sandbox's server."""


def ending_with(result: Any) -> Json:
    """Return the ending that gives a result to the platform."""
    if isinstance(result, Pending):
        return {"pending": {"ref": result.ref, "seconds": result.expires.total_seconds()}}
    return {"result": result}


def ending_of(error: BaseException) -> Json:
    """Return the ending that reports `error` to the platform."""
    if not isinstance(error, ToolFault):
        return {"raised": type(error).__name__, "message": str(error)}
    return {
        "fault": vars(error),
        "message": str(error),
        "is_harmless": isinstance(error, ToolError),
        "was_raised": isinstance(error, ToolRaised),
    }


def result_of(ending: Json) -> Any:
    """Return the result in an ending, or raise the error that the ending reports."""
    if "result" in ending:
        return ending["result"]
    try:
        if pending := ending.get("pending"):
            return Pending(pending["ref"], timedelta(seconds=pending["seconds"]))
        error = _error_in(ending)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        error = ToolFault("The app's sandbox gave an answer that cannot be read.")
    raise error


def _error_in(ending: Json) -> Exception:
    """Rebuild the reported error. The sandbox is untrusted, so only `TOOL_` codes are kept."""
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
    """An exception from the app's code, rebuilt as a subclass with the original class name."""
