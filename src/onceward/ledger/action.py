"""`Action`: what the guards make of a call, and what the ledger freezes."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from onceward._base.json_values import Json
from onceward.definition.specs import ToolSpec


@dataclass(frozen=True, slots=True)
class Action:
    """A tool call that has passed its guards, with everything that it needs to run."""

    tool: ToolSpec
    arguments: Json
    values: Json = field(default_factory=dict)
    identity: str = ""
    """A hash that is equal for two actions whose arguments are spelt the same."""
    twin_key: str = ""
    """A hash that is equal for two declared effects which would do the same, however spelt."""
    preview: Json = field(default_factory=dict)
    shown: Json = field(default_factory=dict)
    """A declared effect's visible arguments, as the tool will get them."""
    valid_until: int | None = None
    """When the looked-up data that went into the action expires."""
    prepared: Any = None
    is_reviewed: bool = False
    run_at: datetime | None = None
    """The time for which the action is scheduled."""
    steps: list[Json] | None = None
    """For each step of a saga, the fields of its `step` action and of its `undo` action."""
