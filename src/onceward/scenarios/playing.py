"""Runs one scenario against an app, whether the app is local or deployed."""

import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward.results import Result, Selection, StreamEvent
from onceward.runtime.conversation import Calls
from onceward.scenarios.judging import differences
from onceward.scenarios.shape import Scenario, Step

Stream = Calls[AsyncGenerator[StreamEvent, None]]


class Target(Protocol):
    """An app that a scenario can be run against."""

    stream: Stream
    allows_effects: bool
    """Whether a step may approve an action. If not, the scenario is skipped at that step."""

    async def memory(self, store: str, session_id: str) -> Json | None:
        """Return the record that a session sees in a memory store, or None if there is none."""


class ScenarioResult(NamedTuple):
    """Why a scenario failed or was skipped. Both fields are None if it passed."""

    failure: str | None = None
    skipped: str | None = None


async def play(scenario: Scenario, target: Target) -> ScenarioResult:
    """Run a scenario's steps in a new session, and stop at the first step that fails."""
    session_id = f"scenario-{uuid.uuid4().hex[:12]}"
    ids: Any = {
        "session_id": session_id,
        "user_id": scenario.user or session_id,
        "context": scenario.context,
    }
    result = None
    for number, step in enumerate(scenario.steps, 1):
        where = f"Step {number} ({step})"
        if step.confirm and not target.allows_effects:
            return ScenarioResult(
                skipped=f"{where} would run an action, which needs --allow-effects."
            )
        try:
            events = _call(step, result, target.stream, ids)
        except LookupError as error:
            return ScenarioResult(f"{where}: {error}")
        async with aclosing(events):
            seen = [event async for event in events]
        result = seen[-1].result
        assert result
        calls = [{e.tool or "": e.arguments} for e in seen if e.type == "tool_started"]
        memory = {store: await target.memory(store, session_id) for store in step.expect.memory}
        if found := list(differences(step.expect, result, calls, memory)):
            return ScenarioResult("\n".join([f"{where}:", *found]))
    return ScenarioResult()


def _call(
    step: Step, last: Result | None, stream: Stream, ids: Any
) -> AsyncGenerator[StreamEvent, None]:
    """Start a step's call.

    Raise a LookupError if `last` offers nothing that the step can answer.
    """
    if step.say is not None:
        return stream.chat(message=step.say, **ids)
    if step.invoke:
        return stream.invoke(tool=step.invoke, arguments=step.arguments, **ids)
    if step.cancel:
        return stream.cancel(**ids)
    if step.confirm is not None and last and last.confirmation:
        return stream.confirm(confirmation_id=last.confirmation.id, approve=step.confirm, **ids)
    if step.choose is not None and last and last.selection:
        chosen = [id for name in step.choose for id in _option_ids(name, last.selection)]
        choice = chosen[0] if len(chosen) == 1 else chosen
        return stream.select(selection_id=last.selection.id, choice=choice, **ids)
    raise LookupError(f"The app did not ask for this answer. The status is {last and last.status}.")


def _option_ids(name: str, selection: Selection) -> list[str]:
    """Return the ids that one entry of `choose` names, or raise a LookupError."""
    for option in selection.options:
        if name in (option.label, option.id):
            return [option.id]
    if selection.many and (ids := _ids_of_joined_labels(name, selection)):
        return ids
    labels = ", ".join(option.label for option in selection.options)
    raise LookupError(f"There is no such option as {name!r}. The options are: {labels}.")


def _ids_of_joined_labels(text: str, selection: Selection) -> list[str] | None:
    """Return the ids of the options whose labels, joined by commas in their order, make `text`.

    A session records a choice of several in this form, so a saved scenario has it too. The text
    cannot simply be split, because a label may contain a comma.
    """
    text += ", "
    ids_up_to: dict[int, list[str]] = {0: []}
    for option in selection.options:
        part = f"{option.label}, "
        for position, ids in list(ids_up_to.items()):
            if text.startswith(part, position):
                ids_up_to.setdefault(position + len(part), [*ids, option.id])
    return ids_up_to.get(len(text))
