"""The ledger's calls for Onceward's own integrations, gateway and server. They are not public."""

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from onceward._base.json_values import Json, as_text
from onceward.definition.specs import ToolSpec
from onceward.ledger import due_effects, effects, outbox, wording
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import WAITING
from onceward.ledger.records import effect_record, effect_view, presented
from onceward.ledger.resources import Host, LedgerResources
from onceward.ledger.user_calls import UserCall
from onceward.results import EffectRecord, EffectView
from onceward.store.paging import Cursor

AnyLedger = TypeVar("AnyLedger")


class InternalCalls(Generic[AnyLedger]):
    def __init__(
        self,
        host: Host,
        resources: LedgerResources,
        ledger_with: Callable[[Host, LedgerResources], AnyLedger],
    ) -> None:
        self.host = host
        self.resources = resources
        self._ledger_with = ledger_with

    def with_tool(self, tool: ToolSpec) -> AnyLedger:
        """Return a ledger on the same store that also has this tool, for one caller's use."""
        toolbox = self.resources.toolbox.copy()
        toolbox.add(tool)
        return self._ledger_with(self.host, replace(self.resources, toolbox=toolbox))

    def without_telling(self) -> AnyLedger:
        """Return a ledger whose results do not count as given to the user. See `unreported`."""
        return self._ledger_with(self.host, replace(self.resources, tells_user=False))

    def register(self, tool: ToolSpec) -> None:
        """Add a tool for every caller, so that a review or the worker can send it."""
        self.resources.toolbox.add(tool)

    def unregister(self, tool: str) -> None:
        self.resources.toolbox.remove(tool)

    async def find(self, key: str, *, user_id: str) -> EffectRecord | None:
        """Return the user's effect with this key, or None. Nothing is proposed."""
        ledger = self.resources
        effect_id = UserCall(ledger, self.host.new_request(user_id, None)).effect_id(key)
        row = await ledger.database.read(lambda sql: effects.find(sql, effect_id, ledger.now()))
        return row and effect_record(row, ledger)

    async def unreported(self, tool: str, arguments: Json, *, user_id: str) -> EffectRecord | None:
        """Return the user's earlier call with these arguments, if it is open or was missed.

        An outcome is missed until a call that names the user, such as `get`, has returned it.
        """
        call = UserCall(self.resources, self.host.new_request(user_id, None))
        row = await call.unreported_twin(tool, arguments)
        return row and effect_record(row, self.resources)

    async def key_for(self, tool: str, arguments: Json, *, user_id: str) -> str:
        """Return a key for a call that has none. Identical calls share it until one is finished."""
        call = UserCall(self.resources, self.host.new_request(user_id, None))
        return await call.key_for(tool, arguments)

    async def hold(self, effect_id: str, *, user_id: str, reason: str) -> EffectRecord:
        """Have staff decide a proposal, since its user cannot be asked. Raise as `approve` does."""
        call = UserCall(self.resources, self.host.new_request(user_id, None))
        return effect_record(await call.hold(effect_id, reason), self.resources)

    async def outdated(self) -> list[EffectRecord]:
        """Return the waiting effects whose tool this ledger lacks, or has in another definition."""
        ledger, now = self.resources, self.resources.now()
        waiting = await ledger.database.read(
            lambda sql: [row for state in WAITING for row in effects.in_state(sql, state, now)]
        )
        return [
            effect_record(row, ledger)
            for row in waiting
            if not (
                (tool := ledger.tools.get(row.tool)) and tool.matches(row.frozen["fingerprint"])
            )
        ]

    async def text_for_model(self, effect_id: str) -> str:
        """Return an effect's result or state as a model may read it: no preview, no diagnosis."""
        ledger = self.resources
        row = await ledger.database.read(lambda q: effects.existing(q, effect_id, ledger.now()))
        outcome, view = presented(row, ledger)
        is_usable = outcome.state == "succeeded" and not outcome.failure
        if is_usable and (result := view or as_text(outcome.data)):
            return result
        text = wording.state_text(row, row.tool or "The action")
        if row.state == "succeeded" and outcome.failure:
            return f"{text} {outcome.failure.message}"
        return f"{text} Do not try it again. Tell the user." if row.is_open else text

    async def view(self, effect_id: str, *, user_id: str) -> EffectView:
        """Return a user's effect as they may see it. Raise as `Ledger.get` does."""
        row = await UserCall(self.resources, self.host.new_request(user_id, None)).find(effect_id)
        return effect_view(row, self.resources)

    async def page(
        self, only: effects.Filter, cursor: str | None, limit: int
    ) -> tuple[list[EffectRow], str | None]:
        """Return a page of effects, newest first, and the cursor of the next page."""
        after, now = Cursor.parse(cursor), self.resources.now()
        rows = await self.resources.database.read(
            lambda sql: effects.page(sql, only, after, limit + 1, now)
        )
        return rows[:limit], str(Cursor(*effects.by_age(rows[limit - 1]))) if rows[limit:] else None

    async def views(
        self, only: effects.Filter, cursor: str | None, limit: int
    ) -> tuple[list[EffectView], str | None]:
        """Do what `page` does, for the user whose effects these are."""
        rows, following = await self.page(only._replace(has_steps=False), cursor, limit)
        return [effect_view(row, self.resources) for row in rows], following

    async def undelivered(self) -> dict[str, int]:
        """Return how many changes have yet to reach the webhook, and `on_change`."""
        return await self.resources.database.read(outbox.backlog)

    async def backlog(self) -> tuple[dict[str, tuple[int, int]], int]:
        """Return `effects.open_by_state`, and how many milliseconds the worker is behind."""
        now = self.resources.now()
        return await self.resources.database.read(
            lambda sql: (effects.open_by_state(sql, now), due_effects.lag(sql, now))
        )

    async def check_database(self) -> None:
        """Raise SESSION_STORE_UNAVAILABLE unless the database answers."""
        await self.resources.database.read(lambda sql: sql.one("SELECT 1"))
