"""Applies journal events to a session's state. Nothing but `apply` changes that state."""

from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from onceward._base.json_values import Json
from onceward.definition.specs import LEAD, Definition
from onceward.session import events as e
from onceward.session.model_history import NOT_RUN, Marks, waiting
from onceward.session.model_wording import describe
from onceward.session.state import Pause, Progress, State, notes_of

_UNSETTLED = ("unknown", "awaiting_review", "scheduled", "pending", "partial")
_NOT_ERRORS = ("succeeded", "declined", "awaiting_review", "scheduled", "pending")


def apply(state: State, event: e.Event, definition: Definition) -> None:
    """Update `state` in place with one event, and trim each history to its message limit."""
    turn = state.turn
    match event:
        case e.TurnStarted():
            state.turn = Progress(event.at, event.presentation)
        case e.ContextReplaced():
            state.context = event.context
            state.notes.clear()
        case e.MetadataKept():
            state.metadata = event.metadata
        case e.FilesSwitched():
            _switch(state, event.files)
        case e.UserSaid():
            if state.pause and state.pause.question.kind == "input":
                turn.detour = state.pause.call.agent
            for agent in {LEAD, turn.detour}:
                state.history_of(agent).say(event.text, [*state.active_files, *event.attachments])
            for worker in definition.workers if state.is_handed_off else ():
                state.history_of(worker).notify(f"The user said to staff: {event.text}")
            turn.owes_reply = True
        case e.MessageWithdrawn():
            # If its files stayed on, they would get every later message refused too.
            ids = [each["id"] for each in state.history_of(state.speaker).withdraw()]
            _switch(state, [state.files[i] | {"is_active": False} for i in ids if i in state.files])
        case e.HandedBack():
            state.history_of(turn.detour).withdraw()
            turn.detour = LEAD
        case e.TaskBegan():
            state.queue[0] = replace(state.queue[0], purpose="task begun")
            state.history_of(state.speaker).say(event.text, state.history_of(LEAD).attachments)
            turn.owes_reply = True
        case e.Planned():
            state.history_of(state.speaker).notify(
                f"Work through the plan that you made:\n{event.text}"
            )
            turn.steps.append(state.speaker)
        case (
            e.PromptFilled() | e.ToolsOffered() | e.Compacted() | e.Recapped() | e.ResultsChecked()
        ):
            state.history_of(state.speaker).change(event)
        case e.ModelReplied():
            _reply(state, event)
        case e.CallAdded():
            if event.call.origin == "host":
                said = f"[The user started {event.call.tool} from the app.]"
                state.history_of(event.call.agent).say(said)
            state.queue.insert(0, event.call)
        case e.Asked():
            _ask(state, event.question)
        case e.Answered():
            assert state.pause
            if event.answer == "approved" and state.proposal:
                turn.approved = event.question_id
            state.queue, state.pause = list(state.pause.calls), None
        case e.CallStarted():
            _replace_pause(state)
            state.in_flight = event.effect_id
        case e.CallFinished():
            _finish(state, event)
        case e.OutcomeLearned():
            _learn(state, event)
        case e.Dropped():
            _drop(state, event.reason)
        case e.Noted():
            _forget(state, [event.key])
            state.notes[event.key] = event
        case e.Forgot():
            _forget(state, event.keys)
        case e.Bound():
            state.bindings |= event.values
        case e.HandedOff():
            _drop(state, "interrupted")
            _drop(state, "replaced")
            state.is_handed_off = True
        case e.StaffSaid(author, text):
            for agent in definition.agents:
                said = f"{author}, a member of staff, said to the user: {text}"
                state.history_of(agent).notify(said, author=author, text=text)
        case e.Released():
            state.history_of(LEAD).notify("Staff have given the conversation back to you.")
            state.is_handed_off = False
        case e.TurnEnded():
            _forget(state, [key for key in state.notes if not state.note(key)])
            state.turn = Progress()
        case _:
            assert_never(event)
    for agent, history in state.threads.items():
        if len(history.messages) > definition.fewest_messages_kept:
            history.trim(definition.messages_kept(agent))


def _switch(state: State, files: list[Json]) -> None:
    """Note the files' new states. One that is now on comes with the next message."""
    state.files |= {each["id"]: each for each in files}
    if ids := {each["id"] for each in files if not each["is_active"]}:
        for history in state.threads.values():
            history.detach(ids)


def _reply(state: State, event: e.ModelReplied) -> None:
    turn, task, speaker, text = state.turn, state.task, state.speaker, event.message["content"]
    state.history_of(speaker).add_reply(event.message, event.calls)
    turn.steps.append(speaker)
    if event.message["metadata"].get("is_typed"):
        turn.typed = text
    turn.owes_reply, turn.seen = False, len(turn.results)
    turn.seen_before.append(turn.seen)
    if event.calls:
        state.queue[:0] = event.calls
    elif task:
        state.history_of(LEAD).report(state.queue.pop(0), text, {"done": True})
        turn.owes_reply = True
    else:
        turn.reply = text
        if speaker != LEAD:
            state.history_of(LEAD).add_reply({"role": "assistant", "content": text}, [])


def _ask(state: State, question: e.Question) -> None:
    """Pause the queue on a question, and tell each agent involved what it is waiting for."""
    _replace_pause(state)
    call = state.queue[0]
    state.history_of(call.agent).report(call, *waiting(question))
    for task in (each for each in state.queue if each.purpose == "task begun"):
        text = (
            f"Not finished. Its call of {call.tool} waits for the user's {question.kind}, and goes "
            "on by itself once they give that. Hand any change that they want to this worker."
        )
        state.history_of(LEAD).report(task, text, {"waiting": "worker"})
    state.pause, state.queue = Pause(question, state.queue, state.turn.presentation), []
    state.turn.has_asked = True


def _finish(state: State, event: e.CallFinished) -> None:
    call = next(call for call in state.queue if call.id == event.call_id)
    outcome = event.outcome
    if state.pause and state.pause.call.tool == call.tool and outcome.state != "invalid":
        _replace_pause(state)
    if state.in_flight and outcome.state in _UNSETTLED:
        state.unsettled.append(state.in_flight)
    text = describe(outcome) if event.view is None else event.view
    marks: Marks = {
        "is_error": outcome.state not in _NOT_ERRORS,
        "done": True,
        "state": outcome.state,
    }
    state.history_of(call.agent).report(call, text, marks, event.images)
    state.queue.remove(call)
    state.in_flight = state.turn.approved = None
    state.turn.results.append(event)


def _learn(state: State, event: e.OutcomeLearned) -> None:
    """Tell the lead agent, and every worker that has called the tool, of a late outcome."""
    workers = [agent for agent, history in state.threads.items() if history.has_called(event.tool)]
    for agent in {LEAD, *workers}:
        state.history_of(agent).notify(event.view, tool_name=event.tool, state=event.outcome.state)
    for history in state.threads.values():
        history.outdate_recap()
    state.unsettled = [each for each in state.unsettled if each != event.effect_id]
    if event.outcome.state in _UNSETTLED:
        state.unsettled.append(event.effect_id)


def _drop(state: State, reason: str) -> None:
    if reason == "interrupted":
        _close(state, state.queue, reason)
        state.queue, state.turn.approved = [], None
        return
    _close(state, state.pause.calls if state.pause else [], reason)
    state.pause = None
    if reason == "cancelled":
        state.notes.clear()


def _replace_pause(state: State) -> None:
    """Drop the paused call, if there is one, in favour of the first call in the queue."""
    if not (pause := state.pause):
        return
    successor, dropped = state.queue[0], pause.calls
    if pause.call.tool != successor.tool:  # a correction keeps what was chosen so far
        _forget(state, [notes_of(pause.call.tool)])
    if successor.agent != LEAD and not any(call.is_task for call in state.queue):
        # The worker resumes the task that it paused in, so the lead's calls return to the queue.
        state.queue += [call for call in dropped if call.agent == LEAD]
        dropped = [call for call in dropped if call.agent != LEAD]
        state.turn.detour = LEAD
    _close(state, dropped, "replaced")
    state.pause = None


def _close(state: State, calls: list[e.Call], reason: str) -> None:
    """Give each of these calls a final result which says that it will not run or finish."""
    for call in calls:
        text = NOT_RUN[reason]
        if call.purpose == "task begun":  # the calls that it did make must not be repeated
            worker = state.history_of(call.tool)
            text = f"The worker stopped before it replied. Its calls:\n{worker.latest_results()}"
            worker.notify("That task is over. Take it up again only if you are asked to.")
        marks: Marks = {"state": "interrupted"} if call.purpose == "task begun" else {}
        state.history_of(call.agent).close(call, text, marks)


def _forget(state: State, keys: Iterable[str]) -> None:
    """Delete the notes with these keys, and all notes under those keys."""
    if state.notes and (prefixes := tuple(f"{key}/" for key in keys)):
        state.notes = {k: n for k, n in state.notes.items() if not f"{k}/".startswith(prefixes)}
