"""Bindings: values, such as a customer's id, that a tool's result fixes for the whole session.

A tool that declares `binds`, or the host, sets a binding once. Inputs declared as `bound` are
filled from it, so a model cannot act for somebody else.
"""

from collections.abc import Collection
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json
from onceward.definition.rules import SIGNED_IN_USER
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.state import State


def found_by(tool: ToolSpec, outcome: Outcome) -> Json:
    """Return the values that a successful outcome binds, by name."""
    if outcome.state != "succeeded" or outcome.failure:
        return {}
    found = {name: json_path.read(path, outcome.data) for name, path in tool.rules.binds.items()}
    return {name: value for name, value in found.items() if value not in (None, "")}


def contradiction(tool: ToolSpec, found: Json, state: State) -> Outcome | None:
    """Return the outcome that replaces a result which conflicts with an existing binding.

    The data is withheld, because it is about somebody else. An effect has still `succeeded`.
    """
    if not (names := [k for k, value in found.items() if state.bindings.get(k, value) != value]):
        return None
    message = f"This conversation is bound to another {names[0]}, so the result is withheld."
    failure = Failure(ErrorCode.AUTH_REJECTED, message)
    return Outcome("failed" if tool.is_read_only else "succeeded", failure=failure)


def value_of(name: str, tools: Collection[ToolSpec], state: State) -> Any:
    """Return a binding's value, or None if the session does not have it yet."""
    if name == SIGNED_IN_USER and not _binders(name, tools):
        return state.context.get("userId")
    return state.bindings.get(name)


def unbound(tool: ToolSpec, tools: Collection[ToolSpec], state: State) -> Outcome | None:
    """Return the refusal of a call that needs a binding which the session lacks."""
    for name in tool.rules.bound.values():
        if value_of(name, tools, state) is not None:
            continue
        if not (binders := " or ".join(_binders(name, tools))):
            lacking = "user_id" if name == SIGNED_IN_USER else name
            message = f"{tool.name} needs a signed-in user, and this session has no {lacking}."
            return Outcome("failed", failure=Failure(ErrorCode.AUTH_REQUIRED, message))
        message = f"{tool.name} cannot run until the {name} is known. Use {binders} first."
        return Outcome("invalid", failure=Failure(ErrorCode.DEPENDENCY_UNMET, message))
    return None


def _binders(name: str, tools: Collection[ToolSpec]) -> list[str]:
    return [tool.name for tool in tools if name in tool.rules.binds]
