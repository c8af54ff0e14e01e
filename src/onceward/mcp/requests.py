"""Reads who an MCP request is from, and its exact arguments."""

from contextlib import suppress

import mcp_types as types
import orjson
from mcp import MCPError

from onceward._base import numbers
from onceward._base.json_values import Json, as_text, dumps
from onceward.mcp.transports import Context, principal_in
from onceward.server import session_ids

_INEXACT_KEY = "onceward/inexact"


def identity(context: Context, app_id: str) -> Json:
    """Return the user id, session id and idempotency key that a request's headers give."""
    headers = context.request.headers if context.request else {}
    try:
        given = orjson.loads(headers.get("x-request-context") or "{}")
        user, session, app = (given.get(key) for key in ("userId", "sessionId", "appId"))
    except (orjson.JSONDecodeError, AttributeError):
        raise MCPError(types.INVALID_PARAMS, "x-request-context must be a JSON object.") from None
    if app not in (None, app_id):
        raise MCPError(types.INVALID_PARAMS, f"This is the app {app_id!r}, and not {app!r}.")
    user, key = as_text(user) or None, headers.get("idempotency-key")
    if (who := principal_in(context)).is_customer:
        if user not in (None, who.user_id):
            raise MCPError(types.INVALID_PARAMS, "A request cannot name another user.")
        user = who.user_id
    session = (
        session_ids.id_for(as_text(session)) if session else session_ids.new_id("mcp", user, key)
    )
    return {"user_id": user, "session_id": session, "key": key}


async def exact_arguments(context: Context, params: types.CallToolRequestParams) -> Json:
    """Return a call's arguments, or raise an MCPError if a number in the request is inexact.

    The SDK has already parsed the arguments, so only the raw body shows any rounding.
    """
    if problem := (params.meta or {}).get(_INEXACT_KEY):
        raise MCPError(types.INVALID_PARAMS, str(problem))
    try:
        if context.request and context.request.method == "POST":
            numbers.loads(await context.request.body(), numbers.refuse)
    except numbers.InexactNumber as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None
    return params.arguments or {}


def marked_if_inexact(line: str) -> str:
    """Return a line of stdio, with a mark for `exact_arguments` if a number in it is inexact."""
    try:
        numbers.loads(line, numbers.refuse)
    except numbers.InexactNumber as error:
        match message := orjson.loads(line):
            case {"method": "tools/call", "params": dict(params)}:
                meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
                params |= {"arguments": {}, "_meta": meta | {_INEXACT_KEY: str(error)}}
                with suppress(TypeError):  # It nests too deep, which the SDK refuses.
                    return dumps(message)
    except orjson.JSONDecodeError:
        pass  # The SDK answers that.
    return line
