"""Decides from an error of the MCP SDK whether a tool call may have taken effect."""

import re

from mcp import MCPError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND

from onceward._base import http_pool
from onceward.errors import ToolError, ToolFault
from onceward.tools.http.exchange import is_refusal
from onceward.tools.mcp.bridge import Bridge

_REFUSING_CODES = (INVALID_REQUEST, METHOD_NOT_FOUND)
"""The JSON-RPC errors that refuse a request before it is acted on."""
_BEFORE_THE_TOOL = re.compile(
    r"unknown tool|tool \S+ (not found|disabled)|invalid arguments for tool", re.IGNORECASE
)
"""Matches the messages with which servers' SDKs refuse a call without starting the tool. The code
for invalid parameters proves nothing by itself: the Python SDK also gives it to any validation
error that a tool raises halfway through."""
_FROM_INSIDE_THE_TOOL = re.compile(
    r"output|result|structured content|back-channel|not supported", re.IGNORECASE
)
"""Matches error messages which show that the tool did start. Servers' SDKs also use the refusing
codes when a tool's output is invalid, or when a running tool asks the client for something that the
client does not offer."""


def fault_of(error: Exception, bridge: Bridge | None, *, trusts_tool: bool = False) -> ToolFault:
    """Return a ToolError if the call was provably unsent or refused, and otherwise a ToolFault.

    `trusts_tool` says that the tool is known not to act before it refuses its parameters.
    """
    if bridge and bridge.is_unsent:
        unreached = http_pool.unreached("The MCP server", error)
        return ToolError(unreached, retryable=True, diagnosis=str(error))
    statuses = bridge.call_statuses if bridge else [200]
    status = statuses[-1] if statuses else None
    if isinstance(error, MCPError) and (not bridge or bridge.has_received_error(error.code)):
        message, diagnosis = f"The MCP server: {error.message}", None
        is_refused = error.code in _REFUSING_CODES or (
            error.code == INVALID_PARAMS and (trusts_tool or bool(_BEFORE_THE_TOOL.search(message)))
        )
        is_refused = is_refused and not _FROM_INSIDE_THE_TOOL.search(message)
        # A 400 only mirrors the JSON-RPC code, but a 401 or a 429 is a refusal in itself.
        is_refused = (
            is_refused if status in (200, 202, 400) else bool(status and is_refusal(status))
        )
        if not is_refused:
            message, diagnosis = "The MCP server gave an error, and no result.", error.message
    else:
        is_refused = bool(status and is_refusal(status))
        has_status = status and status >= 300
        message = f"The MCP server {f'answered {status}' if has_status else 'gave no result'}."
        diagnosis = f"{type(error).__name__}: {error}"
    reported = status_to_report(status)
    if is_refused and len(statuses) == 1:  # an earlier round of the call may have acted
        return ToolError(message, status=reported, retryable=status == 429, diagnosis=diagnosis)
    return ToolFault(message, status=reported, retryable=True, diagnosis=diagnosis)


def status_to_report(status: int | None) -> int | None:
    """Return the HTTP status if it is a refusal of the credentials.

    Any other status is about the transport and not the tool. In particular, a 404 means that the
    session has ended, but reconciling would take it as proof that the backend has no such action.
    """
    return status if status == 401 else None
