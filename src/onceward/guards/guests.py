"""Keeps guests from the tools that can change something, unless a tool allows them."""

from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.state import State

GUEST_PREFIX = "onceward-guest-"
"""The start of every guest's user id."""


def is_guest(user_id: str | None) -> bool:
    return bool(user_id and user_id.startswith(GUEST_PREFIX))


def refusal(tool: ToolSpec, state: State) -> Outcome | None:
    """Return the refusal of a guest's call, or None if the call may go ahead."""
    if tool.is_open_to_guests or not is_guest(state.context.get("userId")):
        return None
    message = f"{tool.name} is not available to guests. Sign in to use it."
    return Outcome("failed", failure=Failure(ErrorCode.AUTH_REQUIRED, message))
