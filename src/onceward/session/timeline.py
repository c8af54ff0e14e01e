"""Builds the developer's view of a session: each step in the journal, with its agent and time."""

from collections.abc import AsyncGenerator, AsyncIterable

from onceward._base.json_values import Json, as_text
from onceward.definition.specs import LEAD, Definition
from onceward.ledger.outcome import Outcome
from onceward.session import events as e
from onceward.session.fold import apply
from onceward.session.state import State, notes_of
from onceward.store.journal import Entry


async def timeline(
    journal: AsyncIterable[tuple[Entry, e.Event]], definition: Definition
) -> AsyncGenerator[Json, None]:
    """Yield a step for each journal event that is worth showing.

    Every step has a `type`, the event's `seq`, and the times `startedAt` and `at` in milliseconds
    since 1970.
    """
    state, previous, batch_began = State(), None, 0
    async for entry, event in journal:
        # Read-only calls that ran concurrently are all recorded when the last of them ends, so
        # they share one start time.
        if not (
            previous and previous.kind == entry.kind == "CallFinished" and previous.at == entry.at
        ):
            batch_began = (
                previous.at if previous and entry.kind in _KINDS_WITH_DURATION else entry.at
            )
        if step := _step(event, state, definition):
            yield step | {"seq": entry.seq, "startedAt": batch_began, "at": entry.at}
        apply(state, event, definition)
        previous = entry


_KINDS_WITH_DURATION = ("ModelReplied", "Planned", "Compacted", "CallFinished", "Noted")
"""The events that record work which took time. Such a step starts at the previous event."""


def _step(event: e.Event, state: State, definition: Definition) -> Json | None:
    agent = definition.agents.get(state.speaker)
    name = state.speaker or definition.agent.name
    match event:
        case e.TurnStarted(request_id):
            return {"type": "turn", "requestId": request_id}
        case e.UserSaid(text):
            return {"type": "user", "text": text}
        case e.Answered(question_id, text):
            return {"type": "user", "text": text, "answers": question_id}
        case e.CallAdded(call) if call.origin == "host":
            given = ", ".join(f"{key}: {as_text(value)}" for key, value in call.arguments.items())
            text = f"{call.tool} ({given})" if given else call.tool
            return {"type": "invoke", "text": text, "name": call.tool, "arguments": call.arguments}
        case e.Noted(key) if state.queue and (
            source := _note_source(key, state.queue[0], definition)
        ):
            return {
                "type": "tool",
                "name": source,
                "agent": state.queue[0].agent,
                "state": "succeeded",
            }
        case e.StaffSaid(author, text):
            return {"type": "staff", "name": author, "text": text}
        case e.TaskBegan(text):
            return {"type": "agent", "name": name, "text": text}
        case e.Planned(text):
            return {"type": "model", "name": name, "agent": state.speaker, "text": text}
        case e.Compacted(summary=str(text), usage=usage):
            step = {"type": "model", "name": f"{name}: summary", "agent": state.speaker}
            return step | {"text": text, "usage": usage}
        case e.ModelReplied(message, calls):
            leads = state.speaker == LEAD and definition.workers
            is_code = bool(agent and agent.respond)
            kind = "code" if is_code else "model"
            return {
                "type": "orchestrator" if leads else kind,
                "name": name,
                "agent": state.speaker,
                "text": message["content"],
                "calls": [{"tool": call.tool, "arguments": call.arguments} for call in calls],
                "isCode": is_code,
                "usage": message["metadata"].get("usage"),
            }
        case e.CallFinished(call_id, tool, outcome):
            call = next(call for call in state.queue if call.id == call_id)
            return _outcome(outcome) | {
                "name": tool,
                "agent": call.agent,
                "arguments": call.arguments,
            }
        case e.OutcomeLearned(effect_id, tool, outcome):
            return _outcome(outcome) | {"name": tool, "effectId": effect_id, "isNews": True}
        case e.Asked(question):
            step = {"type": "question", "name": question.kind, "text": question.message}
            return step | ({"effectId": question.id} if question.kind == "confirmation" else {})
        case e.CallStarted(_, effect_id):
            return {"type": "action", "effectId": effect_id}
        case e.TurnEnded(status, message, failure):
            return {
                "type": "result",
                "name": status,
                "text": failure.diagnosed if failure else message,
            }
    return None


def _note_source(note: str, call: e.Call, definition: Definition) -> str | None:
    """Return the name of the dependency or hook whose result a note holds, if any.

    The timeline shows only the name, because the result may be private.
    """
    tool, (_, _, rest) = definition.tools.get(call.tool), note.partition(f"{notes_of(call.tool)}/")
    if rest.startswith("hooks/"):
        return f"{call.tool}: {rest.removeprefix('hooks/')}"
    needed = [each.tool for each in tool.rules.depends_on] if tool else []
    return needed[int(rest)] if rest.isdecimal() and int(rest) < len(needed) else None


def _outcome(outcome: Outcome) -> Json:
    text = outcome.failure and outcome.failure.diagnosed
    return {"type": "tool", "state": outcome.state, "data": outcome.data, "text": text}
