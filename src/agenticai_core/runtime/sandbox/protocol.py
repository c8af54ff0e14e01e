"""What a platform and its sandbox agree on, besides MCP.

The tools are `open`, `run`, `respond`, `read` and `answer`. Each gives an ending: a `result`, a
`fault`, or what was `raised`.
"""

from typing import Any

from agent_core.types import Json
from agent_runtime.errors import ErrorCode, ToolError, ToolFault

ASKS = "onceward/ask"
"""The logger of those notifications that are questions. Each is met by a call of `answer`."""
MAX_MESSAGE = 128 * 2**20
KEY, LISTEN, SITE, MEMORY = (
    f"ONCEWARD_SANDBOX_{name}" for name in ("KEY", "LISTEN", "SITE", "MEMORY")
)
"""Its environment variables: its key, a socket's path or HOST:PORT, its requirements, and bytes."""
COMMAND = ("-P", "-m", "agenticai_core.runtime.sandbox")


def ending_of(error: BaseException) -> Json:
    if not isinstance(error, ToolFault):
        return {"raised": type(error).__name__, "message": str(error)}
    return {
        "fault": vars(error),
        "message": str(error),
        "is_harmless": isinstance(error, ToolError),
    }


def result_of(ending: Json) -> Any:
    """Raises what was raised there."""
    if "result" in ending:
        return ending["result"]
    if fault := ending.get("fault"):
        code = (
            ErrorCode(fault["code"]) if fault["code"].startswith("TOOL_") else ErrorCode.TOOL_FAILED
        )
        raise (ToolError if ending["is_harmless"] else ToolFault)(
            ending["message"],
            code=code,
            status=fault["status"] and int(fault["status"]),
            retryable=bool(fault["retryable"]),
            retry_after=fault["retry_after"] and float(fault["retry_after"]),
        )
    raise type(ending["raised"], (Raised,), {})(ending["message"])


class Raised(Exception):
    """An exception of the app's code. Each bears the name that it had there."""
