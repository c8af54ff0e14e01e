"""A session's state: the fold of its events. `apply` is the only thing that changes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import assert_never

from agent_core.types import Json
from agent_runtime.definition import Presentation
from agent_runtime.turn import events as e
from agent_runtime.turn.thread import Thread, describe, notice, waiting
from agent_runtime.values import digest

SNAPSHOT_VERSION = 1
"""Raise it when `State` or the fold changes. Older snapshots are then passed over."""

CALL_NOTES = "call"


def notes_of(tool: str) -> str:
    """The key above the notes that serve a call of this tool."""
    return f"{CALL_NOTES}/{digest(tool)[:12]}"


@dataclass(frozen=True, slots=True)
class Pause:
    """A question to the user about the first of `calls`. Any process can continue from it."""

    question: e.Question
    calls: list[e.Call]
    presentation: Presentation

    @property
    def call(self) -> e.Call:
        return self.calls[0]


@dataclass(slots=True)
class Progress:
    """How far the turn in hand has come."""

    started_at: int = 0
    presentation: Presentation = "raw"
    steps: int = 0
    owes_reply: bool = False
    """The user has said something that the model has not seen."""
    reply: str | None = None
    has_asked: bool = False
    approved: str | None = None
    """The effect that the first call in the queue is to start."""
    results: list[e.CallFinished] = field(default_factory=list)
    seen: int = 0

    @property
    def unseen(self) -> list[e.CallFinished]:
        """The results that came after the model last spoke."""
        return self.results[self.seen :]


@dataclass(slots=True)
class State:
    context: Json = field(default_factory=dict)
    """What the host last supplied, with the user's, the session's and the app's id."""
    thread: Thread = field(default_factory=Thread)
    queue: list[e.Call] = field(default_factory=list)
    pause: Pause | None = None
    in_flight: str | None = None
    """The effect that the first call in the queue has started."""
    unsettled: list[str] = field(default_factory=list)
    """Effects that the model believes to be unknown."""
    notes: dict[str, e.Noted] = field(default_factory=dict)
    turn: Progress = field(default_factory=Progress)

    @property
    def proposal(self) -> str | None:
        """The effect that waits for approval."""
        question = self.pause and self.pause.question
        return question.id if question and question.kind == "confirmation" else None

    def note(self, key: str, basis: str | None = None) -> e.Noted | None:
        """A note that was fresh when this turn began, and rests on `basis` if one is given."""
        note = self.notes.get(key)
        is_fresh = note and note.expires_at > self.turn.started_at
        return note if note and is_fresh and basis in (None, note.basis) else None

    def model_view(self) -> list[Json]:
        messages = self.thread.messages
        if not self.pause or self.thread.holds(self.pause.call):
            return messages
        text, marks = waiting(self.pause.question)  # its exchange has been trimmed away
        tool = self.pause.call.tool
        return [notice(f"A call of {tool} is pending. {text}", tool_name=tool, **marks), *messages]


def apply(state: State, event: e.Event, history_limit: int) -> None:
    turn, thread = state.turn, state.thread
    match event:
        case e.TurnStarted():
            state.turn = Progress(event.at, event.presentation)
        case e.ContextReplaced():
            state.context = event.context
            state.notes.clear()
        case e.UserSaid():
            thread.say(event.text)
            turn.owes_reply = True
        case e.MessageWithdrawn():
            thread.withdraw()
        case e.ModelReplied():
            thread.add_reply(event.message, event.calls)
            state.queue += event.calls
            turn.steps, turn.owes_reply, turn.seen = turn.steps + 1, False, len(turn.results)
            turn.reply = None if event.calls else event.message["content"]
        case e.CallAdded():
            if event.call.origin == "host":
                thread.say(f"[The user started {event.call.tool} from the app.]")
            state.queue.insert(0, event.call)
        case e.Asked():
            _replace_pause(state)
            thread.report(state.queue[0], *waiting(event.question))
            state.pause, state.queue = Pause(event.question, state.queue, turn.presentation), []
            turn.has_asked = True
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
            thread.notify(event.view)
            state.unsettled = [each for each in state.unsettled if each != event.effect_id]
            if event.outcome.state == "unknown":
                state.unsettled.append(event.effect_id)
        case e.Dropped():
            _drop(state, event.reason)
        case e.Noted():
            _forget(state, [event.key])
            state.notes[event.key] = event
        case e.Forgot():
            _forget(state, event.keys)
        case e.TurnEnded():
            _forget(state, [k for k in state.notes if not state.note(k)])
            state.turn = Progress()
        case _:
            assert_never(event)
    thread.trim(history_limit)


def _finish(state: State, event: e.CallFinished) -> None:
    call = next(call for call in state.queue if call.id == event.call_id)
    outcome = event.outcome
    if state.pause and state.pause.call.tool == call.tool and outcome.state != "invalid":
        _drop_pause(state, "replaced")
    if state.in_flight and outcome.state == "unknown":
        state.unsettled.append(state.in_flight)
    text = describe(outcome) if event.view is None else event.view
    state.thread.report(call, text, {"is_error": outcome.state not in ("succeeded", "declined")})
    state.queue.remove(call)
    state.in_flight = state.turn.approved = None
    state.turn.results.append(event)


def _drop(state: State, reason: str) -> None:
    if reason == "interrupted":
        for call in state.queue:
            state.thread.close(call, reason)
        state.queue, state.turn.approved = [], None
        return
    _drop_pause(state, reason)
    if reason == "cancelled":
        state.notes.clear()


def _replace_pause(state: State) -> None:
    """A correction keeps what was chosen so far. Another action does not."""
    if state.pause and state.pause.call.tool != state.queue[0].tool:
        _forget(state, [notes_of(state.pause.call.tool)])
    _drop_pause(state, "replaced")


def _drop_pause(state: State, reason: str) -> None:
    for call in state.pause.calls if state.pause else ():
        state.thread.close(call, reason)
    state.pause = None


def _forget(state: State, keys: Iterable[str]) -> None:
    if state.notes and (prefixes := tuple(f"{key}/" for key in keys)):
        state.notes = {k: n for k, n in state.notes.items() if not f"{k}/".startswith(prefixes)}
