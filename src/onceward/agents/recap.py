"""What a session has done, for a model that no longer sees all of it.

This comes from the record of effects and never from a summary, so no model can lose or alter it.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import orjson

from onceward._base.clock import Clock
from onceward._base.json_values import dumps
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.ledger import effects
from onceward.session.state import State
from onceward.store.database import Database, Row
from onceward.turn.notices import call_text

_MEANINGS = {
    "unknown": "outcome unknown, so do not try it again",
    "started": "still running",
    "awaiting_review": "not run yet, waiting for staff",
    "declined": "declined by staff, not run",
    "expired": "expired before staff reviewed it, not run",
}
_OPEN = ("unknown", "started", "awaiting_review")


class _Action(NamedTuple):
    tool: str
    state: str
    text: str


class Recap:
    def __init__(self, definition: Definition, database: Database, now: Clock) -> None:
        self._database = database
        self._now = now
        # A binding may come from a field that the model was never shown.
        self._hidden = {
            name
            for tool in definition.tools.values()
            if tool.internal or tool.rules.response
            for name in tool.rules.binds
        }

    async def text(self, state: State, scope: TurnContext, room: int) -> str:
        """The session's actions and bindings, in about `room` characters at most."""
        whose = effects.owner_of(scope.user_id, scope.session_uid), scope.session_uid, self._now()
        declared, others = await self._database.read(
            lambda sql: [effects.of_session(sql, *whose, is_declared=d) for d in (True, False)]
        )
        lines = _action_lines(_counted(declared), _counted(others), room)
        if lines:
            lines.insert(0, "Actions in this conversation so far, from the runtime's own record:")
        for name, value in state.bindings.items():
            known = "established" if name in self._hidden else dumps(value)
            lines.append(f"For this whole conversation, {name} is {known}.")
        return scope.mask("\n".join(lines))


def _counted(rows: list[Row]) -> Counter[_Action]:
    return Counter(
        _Action(tool, state, call_text(tool, orjson.loads(frozen))) for tool, state, frozen in rows
    )


def _action_lines(declared: Counter[_Action], others: Counter[_Action], room: int) -> list[str]:
    """A line for each action that there is room for, and then a count of the rest."""
    every = declared + others
    lines: dict[_Action, str] = {}
    for action in dict.fromkeys(_by_importance(list(declared), list(others))):
        times = f", {every[action]} times" * (every[action] > 1)
        line = f"- {action.text}: {_MEANINGS.get(action.state, action.state)}{times}"
        if (room := room - len(line) - 1) < 0 and lines and action.state not in _OPEN:
            break
        lines[action] = line
    rest: Counter[tuple[str, str]] = Counter()
    for action in (each for each in every if each not in lines):
        rest[action.tool, action.state] += every[action]
    return [
        *(lines[action] for action in every if action in lines),
        *(f"- {count} more calls of {tool}: {state}" for (tool, state), count in rest.items()),
    ]


def _by_importance(declared: list[_Action], others: list[_Action]) -> Iterator[_Action]:
    """Open actions, then declared ones from both ends of the conversation, then any others."""
    yield from (action for action in (*declared, *others) if action.state in _OPEN)
    for actions in (declared, others):
        yield from chain(*zip(actions, reversed(actions), strict=True))
