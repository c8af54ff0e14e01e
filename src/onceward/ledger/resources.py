"""What the ledger is handed by the layers above it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, Unpack

from onceward._base.background import BackgroundTasks
from onceward._base.clock import Clock
from onceward._base.json_values import Json
from onceward.context import TurnContext
from onceward.definition.specs import Presentation, ToolSpec
from onceward.ledger.action import Action
from onceward.ledger.outcome import Outcome
from onceward.ledger.worker import Worker
from onceward.store.database import Database, Duplicate, Lightness, Sql, T
from onceward.store.heartbeat import Heartbeat


class Toolbox(Protocol):
    """The tools that the ledger can send, with their guards."""

    @property
    def tools(self) -> Mapping[str, ToolSpec]: ...

    async def plan(self, tool: str, arguments: Json, scope: TurnContext) -> Action | Outcome:
        """Take a call through its guards. Return the action, or the outcome of a refusal.

        Raises:
            OncewardError: If the arguments are invalid, or the tool needs a conversation.
        """

    async def read(
        self, tool: str, arguments: Json, scope: TurnContext, bindings: Json | None = None
    ) -> Outcome:
        """Take a call of a read-only tool through its guards, and run it. Raise as `plan` does."""

    async def admit(self, tool: ToolSpec, scope: TurnContext) -> None:
        """Raise an OncewardError unless the tool may be called at this moment."""

    def twin_key(self, tool: str, arguments: Json, values: Json) -> str:
        """Return the `Action.twin_key` that a stored action has under the tool as it is now."""

    def are_alike(self, tool: str, arguments: Json, others: Json) -> bool:
        """Return whether two callers' arguments have the same values, however they are spelt."""

    def present(self, tool: str, outcome: Outcome) -> tuple[Outcome, str | None]:
        """Return an outcome as the user may see it, and the model's view of it if that differs."""

    def copy(self) -> Self: ...

    def add(self, tool: ToolSpec) -> None:
        """Add a tool, in place of any of the same name."""

    def remove(self, tool: str) -> None: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class LedgerResources:
    """What it takes to send effects and record their outcomes."""

    app_id: str
    environment: str
    toolbox: Toolbox
    database: Database
    now: Clock
    heartbeat: Heartbeat
    background: BackgroundTasks
    """Holds the work that outlives a call, such as waiting for a late result."""
    presentation: Presentation = "raw"
    """The app's own. With `ai`, a user is not shown what tools return."""
    tells_user: bool = True
    """Whether a state that a call for a user returns counts as having reached that user."""
    refusals: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many actions each check and limit has refused in this process, by tool and rule."""

    @property
    def tools(self) -> Mapping[str, ToolSpec]:
        return self.toolbox.tools

    async def write(self, work: Callable[[Sql], T], **how: Unpack[Lightness]) -> T:
        """Commit a write that may reopen an effect. It is run again if a twin started meanwhile."""
        while True:
            with suppress(Duplicate):
                return await self.database.write(work, **how)


class Host(Protocol):
    """Owns what a `Ledger` works with. An app's runtime and its ledger share one host."""

    @property
    def ledger(self) -> LedgerResources: ...

    @property
    def secrets(self) -> tuple[str, ...]: ...

    @property
    def worker(self) -> Worker: ...

    def new_request(self, user_id: str | None, token: str | None) -> TurnContext:
        """Return the context of a call outside a turn. Raise if no tool can be run just now."""

    def remembered_token(self, sql: Sql, session_uid: str) -> str | None:
        """Return the token that a session's user last gave, if it has not expired."""

    def track(self, task: "asyncio.Task[Any]") -> None:
        """Have `close` wait for a task."""

    async def sweep(self) -> None: ...

    async def erase_user(self, user_id: str, *, by: str | None = None) -> None: ...

    async def close(self) -> None: ...
