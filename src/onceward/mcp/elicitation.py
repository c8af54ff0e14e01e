"""Asks an MCP client's user a question, in either generation of the protocol.

On the stateless protocol, a question ends the request, and the client calls again with the answer.
On older protocols, the question is sent while the request stays open.
"""

import mcp_types as types
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from onceward.mcp.transports import Context


def is_stateless(context: Context) -> bool:
    """Return whether a request uses the protocol in which a server cannot send requests."""
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def can_elicit(context: Context) -> bool:
    """Return whether the client can show forms. Naming no elicitation mode means that it can."""
    declared = context.session.client_capabilities
    modes = declared.elicitation if declared else None
    return modes is not None and (modes.form is not None or modes.url is None)


def approval_form(message: str) -> types.ElicitRequestFormParams:
    """Return a form with no fields. Accepting it approves the action that `message` describes."""
    schema = {"type": "object", "properties": {}, "required": []}
    return types.ElicitRequestFormParams(message=message, requested_schema=schema)


async def elicit(
    context: Context, question_id: str, form: types.ElicitRequestFormParams, state: str
) -> types.ElicitResult | types.InputRequiredResult:
    """Show a form, and return the user's reply.

    On the stateless protocol, return instead the result with which the request must end. The
    client's next call then has `state` as its `request_state`, and the reply under `question_id`.
    """
    if is_stateless(context):
        requests: types.InputRequests = {question_id: types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=requests, request_state=state)
    return await context.session.elicit_form(
        form.message, form.requested_schema, context.request_id
    )


def is_approval(reply: object) -> bool:
    """Return whether a reply accepts an approval form, with no field that says no."""
    if not isinstance(reply, types.ElicitResult) or reply.action != "accept":
        return False
    return all(value is not False for value in (reply.content or {}).values())
