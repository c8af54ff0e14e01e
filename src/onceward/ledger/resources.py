"""What the ledger needs in order to send effects and record their outcomes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from onceward._base.background import BackgroundTasks
from onceward._base.clock import Clock
from onceward.definition.specs import ToolSpec
from onceward.store.database import Database


class Heartbeat(Protocol):
    """Tells other processes, through the database, that an effect is still being sent."""

    def keep(self, effect_id: str, /) -> None:
        """Keep marking the effect as running, until `let_go` is called."""

    def let_go(self, effect_id: str, /) -> None:
        """Stop the effect's heartbeat."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerResources:
    """The tools, database and clock that all of a runtime's executors share."""

    tools: Mapping[str, ToolSpec]
    database: Database
    now: Clock
    lease_ms: int
    """How long an effect counts as running after its process last showed a sign of life."""
    heartbeat: Heartbeat
    background: BackgroundTasks
    """Holds the work that outlives a call, such as waiting for a late result."""
