"""Playing one scenario to an app, wherever that runs."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward.results import Result, StreamEvent
from onceward.runtime.conversation import Calls
from onceward.scenarios.judging import differences
from onceward.scenarios.shape import Scenario, Step

Stream = Calls[AsyncGenerator[StreamEvent, None]]


class Player(Protocol):
    stream: Stream
    allows_effects: bool

    async def memory(self, store: str, session_id: str) -> Json | None: ...


class ScenarioResult(NamedTuple):
    failure: str | None = None
    skipped: str | None = None


async def play(scenario: Scenario, player: Player) -> ScenarioResult:
    session_id = f"scenario-{uuid.uuid4().hex[:12]}"
    ids: Any = {
        "session_id": session_id,
        "user_id": scenario.user or session_id,
        "context": scenario.context,
    }
    result = None
    for number, step in enumerate(scenario.steps, 1):
        where = f"Step {number} ({step})"
        if step.confirm and not player.allows_effects:
            return ScenarioResult(
                skipped=f"{where} would run an action, which needs --allow-effects."
            )
        try:
            events = _call(step, result, player.stream, ids)
        except LookupError as error:
            return ScenarioResult(f"{where}: {error}")
        async with aclosing(events):
            seen = [event async for event in events]
        result = seen[-1].result
        assert result
        calls = [{e.tool or "": e.arguments} for e in seen if e.type == "tool_started"]
        memory = {store: await player.memory(store, session_id) for store in step.expect.memory}
        if found := list(differences(step.expect, result, calls, memory)):
            return ScenarioResult("\n".join([f"{where}:", *found]))
    return ScenarioResult()


def _call(
    step: Step, last: Result | None, stream: Stream, ids: Any
) -> AsyncGenerator[StreamEvent, None]:
    if step.say is not None:
        return stream.chat(message=step.say, **ids)
    if step.invoke:
        return stream.invoke(tool=step.invoke, arguments=step.arguments, **ids)
    if step.cancel:
        return stream.cancel(**ids)
    if step.confirm is not None and last and last.confirmation:
        return stream.confirm(confirmation_id=last.confirmation.id, approve=step.confirm, **ids)
    if step.choose is not None and last and last.selection:
        for option in last.selection.options:
            if step.choose in (option.label, option.id):
                return stream.select(selection_id=last.selection.id, choice=option.id, **ids)
        raise LookupError(f"The options are: {', '.join(o.label for o in last.selection.options)}.")
    raise LookupError(f"That was not asked. The status is {last and last.status}.")
