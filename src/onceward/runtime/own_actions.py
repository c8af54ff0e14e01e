"""The tools with which a user asks what is scheduled or under way, and cancels their own.

They are given to each agent that has a tool whose actions can outlast a turn.
"""

from dataclasses import replace

from onceward._base.clock import Clock
from onceward._base.json_values import Json
from onceward.context import current
from onceward.definition import rules
from onceward.definition.specs import AgentSpec, Definition, EffectClass, ToolSpec
from onceward.errors import ToolError
from onceward.ledger import effects, transitions, wording
from onceward.ledger.effects import EffectRow
from onceward.store.database import Database, Sql

LIST, CANCEL, CANCELLABLE = "open_actions", "cancel_action", "cancellable_actions"
MAX_LISTED = 50

_NOT_SENT = ("awaiting_review", "scheduled")
_NO_INPUTS = {"type": "object", "properties": {}}


def with_own_actions(definition: Definition, database: Database, now: Clock) -> Definition:
    """Return the definition with these tools. An app's own tool of the same name is kept."""
    tools = definition.tools
    names = {LIST: [t.name for t in tools.values() if t.outlasts_a_turn]}
    names[CANCEL] = [t.name for t in tools.values() if t.run_at]

    def equipped(agent: AgentSpec) -> AgentSpec:
        more = [own for own, needing in names.items() if {*needing} & {*agent.tools}]
        return replace(agent, tools=(*agent.tools, *(each for each in more if each not in tools)))

    if not names[LIST]:
        return definition
    definition = definition.with_agents(equipped)
    listed = {name for agent in definition.agents.values() for name in agent.tools}
    listed |= {CANCELLABLE} if CANCEL in listed - tools.keys() else set()
    specs = _OwnActions(database, now).specs()
    added = {each.name: each for each in specs if each.name in listed - tools.keys()}
    return replace(definition, tools={**tools, **added})


class _OwnActions:
    def __init__(self, database: Database, now: Clock) -> None:
        self._database = database
        self._now = now

    def specs(self) -> list[ToolSpec]:
        choice = rules.Dependency(
            tool=CANCELLABLE,
            when="missing",
            select=rules.Selection(id_path="$.id", label_path="$.label"),
            map={"reference": "$.id"},
        )
        return [
            ToolSpec(
                name=LIST,
                description="List the user's actions that are scheduled, under way or unsettled.",
                hints=(
                    "what is scheduled",
                    "what is pending",
                    "what is upcoming",
                    "is it done yet",
                ),
                input_schema=_NO_INPUTS,
                effect=EffectClass.READ_ONLY,
                run=self._list,
            ),
            ToolSpec(
                name=CANCELLABLE,
                description="List the user's actions that have not been sent.",
                input_schema=_NO_INPUTS,
                effect=EffectClass.READ_ONLY,
                internal=True,
                run=self._cancellable,
            ),
            ToolSpec(
                name=CANCEL,
                title="this cancellation",
                description="Cancel an action that has not run yet. The user is asked which one.",
                hints=("cancel it", "call it off"),
                input_schema={
                    "type": "object",
                    "properties": {"reference": {"type": "string", "maxLength": 256}},
                    "required": ["reference"],
                },
                effect=EffectClass.SIDE_EFFECT,
                allow_guests=True,
                retry=rules.Retry(idempotent=True),
                rules=rules.Rules(depends_on=(choice,)),
                prepare=self._describe,
                run=self._cancel,
            ),
        ]

    async def _list(self, _: Json) -> str:
        rows = await self._open()
        lines = [wording.state_text(row, _in_words(row)) for row in rows[:MAX_LISTED]]
        more = [f"There are {len(rows) - MAX_LISTED:,} more."] * (len(rows) > MAX_LISTED)
        return "\n".join([*lines, *more]) or "Nothing is scheduled or under way."

    async def _cancellable(self, _: Json) -> list[Json]:
        rows = await self._open()
        return [{"id": e.id, "label": _in_words(e)} for e in rows if e.state in _NOT_SENT]

    async def _describe(self, arguments: Json) -> Json:
        for each in await self._cancellable({}):
            if each["id"] == arguments["reference"]:
                return {"reference": each["label"]}
        raise ToolError("The user has no action with that reference that can still be cancelled.")

    async def _cancel(self, arguments: Json) -> str:
        owner, effect_id = _owner(), arguments["reference"]

        def cancel(sql: Sql) -> EffectRow | None:
            now = self._now()
            if not (row := effects.find(sql, effect_id, now)) or row.owner != owner:
                return None
            transitions.cancel(sql, effect_id, owner, None, now)
            effects.mark_told(sql, [(effect_id, "cancelled")], now)  # This call's result says so.
            return effects.existing(sql, effect_id, now)

        if not (row := await self._database.write(cancel)):
            raise ToolError("The user has no action with that reference.")
        text = wording.state_text(row, _in_words(row))
        if row.state != "cancelled":
            raise ToolError(f"It is too late to cancel. {text}")
        return text

    async def _open(self) -> list[EffectRow]:
        owner, now = _owner(), self._now()
        rows = await self._database.read(lambda sql: effects.outstanding(sql, owner, now))
        return [row for row in rows if row.is_open and row.exclusion and not row.parent]


def _owner() -> str:
    request = current.get().request
    return effects.owner_of(request.user_id, request.session_uid)


def _in_words(row: EffectRow) -> str:
    """Describe an action for its user, who chooses among these and is shown them as they are."""
    return wording.call_text(row.tool.replace("_", " "), row.frozen)
