"""Lists a session's actions and bindings for a model that no longer sees the whole conversation.

The recap is built from the effect ledger and never from a summary, so no model can lose or alter
an action. The recap holds only values that the app's models could already see.
"""

from collections import Counter
from typing import NamedTuple

import orjson

from onceward._base.clock import Clock
from onceward._base.json_values import as_text, dumps
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.ledger import effects
from onceward.ledger.moves import OPEN
from onceward.result_text import one_line
from onceward.session.model_wording import visible_arguments
from onceward.session.sizes import byte_length, clipped
from onceward.session.state import State
from onceward.store.database import Database, Row

MAX_VALUE = 200
"""The most bytes that the recap quotes of one argument or binding."""

_HEADING = "Actions in this conversation so far, from the runtime's own record:"
_MEANINGS = {
    "unknown": "outcome unknown, so do not try it again",
    "started": "still running",
    "awaiting_review": "not run yet, waiting for staff",
    "scheduled": "scheduled, not run yet",
    "pending": "under way, not finished",
    "partial": "only partly done, so do not try it again",
    "declined": "declined by staff, not run",
    "cancelled": "cancelled, not run",
    "expired": "expired while it waited, not run",
}


class _Action(NamedTuple):
    tool: str
    state: str
    text: str


class Recap:
    """Writes the recap for any session of one app."""

    def __init__(self, definition: Definition, database: Database, now: Clock) -> None:
        self._database = database
        self._now = now
        # These bindings may come from a field that the model was never shown.
        self._hidden = {
            name
            for tool in definition.tools.values()
            if tool.internal or tool.rules.response
            for name in tool.rules.binds
        }

    async def text(self, state: State, scope: TurnContext, room: int) -> str:
        """Return the session's actions and bindings, in at most `room` bytes.

        The bindings, and a count of the actions in each state, are given even if they do not fit.
        """
        owner, now = effects.owner_of(scope.user_id, scope.session_uid), self._now()
        rows = await self._database.read(
            lambda sql: effects.of_session(sql, owner, scope.session_uid, now)
        )
        bindings = [
            f"For this whole conversation, {name} is "
            f"{'established' if name in self._hidden else clipped(dumps(value), MAX_VALUE)}."
            for name, value in state.bindings.items()
        ]
        actions = _action_lines(rows, room - _size([_HEADING, *bindings]))
        return scope.mask("\n".join([*[_HEADING] * bool(actions), *actions, *bindings]))


def _action_lines(rows: list[Row], room: int) -> list[str]:
    """Return a line for each action that there is room for, and then counts of the rest.

    Open actions get room first, then declared ones, then any others. Within each class, the
    earliest and latest calls of every tool come before the calls between them.
    """
    times: Counter[_Action] = Counter()
    ranks: dict[_Action, tuple[bool, bool, int]] = {}
    unlisted: Counter[tuple[str, str]] = Counter()
    for tool, state, frozen, is_declared, position, total in rows:
        action = _Action(tool, state, _call_text(tool, frozen))
        rank = state not in OPEN, not is_declared, min(position - 1, total - position)
        ranks[action] = min(rank, ranks.get(action, rank))
        times[action] += 1
        unlisted[tool, state] = total
    counts_by_tool = _size(_count_lines(unlisted, by_tool=True)) <= room
    room -= _size(_count_lines(unlisted, by_tool=counts_by_tool))
    lines: dict[_Action, str] = {}
    for action in sorted(ranks, key=ranks.__getitem__):
        repeats = f", {times[action]} times" * (times[action] > 1)
        line = f"- {action.text}: {_MEANINGS.get(action.state, action.state)}{repeats}"
        if (size := _size([line])) <= room:
            lines[action], room = line, room - size
            unlisted[action.tool, action.state] -= times[action]
    listed = [lines[action] for action in times if action in lines]
    return listed + _count_lines(+unlisted, by_tool=counts_by_tool)


def _count_lines(counts: Counter[tuple[str, str]], *, by_tool: bool) -> list[str]:
    merged: Counter[tuple[str, str]] = Counter()
    for (tool, state), count in counts.items():
        merged[f" of {tool}" * by_tool, state] += count
    return [
        f"- {count} more calls{of_tool}: {_MEANINGS.get(state, state)}"
        for (of_tool, state), count in merged.items()
    ]


def _call_text(tool: str, frozen: str) -> str:
    arguments = visible_arguments(orjson.loads(frozen)).items()
    listed = ", ".join(f"{name}: {clipped(as_text(value), MAX_VALUE)}" for name, value in arguments)
    return one_line(f"{tool} ({listed})" if listed else tool)


def _size(lines: list[str]) -> int:
    return sum(byte_length(line) + 1 for line in lines)
