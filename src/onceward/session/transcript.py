"""A session as its user saw it: a view of the journal, without what the presentation withheld."""

from collections.abc import Iterable

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, as_text
from onceward.definition.specs import LEAD
from onceward.ledger.outcome import Failure, Outcome
from onceward.results import EffectView
from onceward.session import events as e
from onceward.session.model_wording import AWAITING_REVIEW, describe
from onceward.store.journal import Entry


class Transcriber:
    """Turns events, in their order, into the entries that the user was shown at the time.

    It can begin at the start of any turn.
    """

    def __init__(self) -> None:
        self.withheld: list[tuple[Json, str]] = []
        """Under the presentation `ai`, the turn's tool entries with the content that each lacks."""
        self._is_ai = False
        self._started: e.CallStarted | None = None
        self._proposal: str | None = None

    def entry_for(self, entry: Entry, event: e.Event) -> Json | None:
        if isinstance(event, e.TurnStarted):
            self._is_ai, self.withheld = event.presentation == "ai", []
            self._started = self._proposal = None
        elif isinstance(event, e.CallStarted):
            self._started = event
        elif isinstance(event, e.Answered) and event.question_id.startswith("eff_"):
            self._proposal = event.question_id
        if not (message := message_of(event)):
            return None
        message["at"] = as_datetime(entry.at).isoformat()
        if isinstance(event, e.CallFinished):
            self._finish(message, event)
        return message

    def _finish(self, message: Json, event: e.CallFinished) -> None:
        started = self._started and self._started.call_id == event.call_id and self._started
        if effect_id := started.effect_id if started else self._proposal:
            message["effectId"] = effect_id
        self._started = self._proposal = None
        if self._is_ai:
            if event.outcome.state == "succeeded":
                self.withheld.append((message, message["content"]))
            message["content"] = ""


class History:
    """A session's entries as they stand now. Each action has one, which follows its state."""

    def __init__(self) -> None:
        self.entries: list[Json] = []
        self.actions: dict[str, Json] = {}
        """The entry of each action, by its effect's id."""
        self._transcriber = Transcriber()
        self._interim: dict[str, Json] = {}
        """For an action, our own reply that it waits for staff."""

    def add(self, entry: Entry, event: e.Event) -> None:
        if isinstance(event, e.TurnEnded) and event.message is None:
            for earlier, content in self._transcriber.withheld:  # No model spoke in their place.
                earlier["content"] = content
        message = self._transcriber.entry_for(entry, event)
        if isinstance(event, e.CallStarted):  # Its turn may never store an end for it.
            at = as_datetime(entry.at).isoformat()
            message = _tool_entry("", None, "") | {"at": at, "effectId": event.effect_id}
        if not message:
            return
        if message["role"] == "tool" and "effectId" in message and "isEarlier" not in message:
            if placeholder := self.actions.get(message["effectId"]):
                del self.entries[_last_index(self.entries, placeholder)]
            self.actions[message["effectId"]] = message
        elif message["content"] == AWAITING_REVIEW and "status" in message and self.actions:
            self._interim[next(reversed(self.actions))] = message
        self.entries.append(message)

    def shows(self, effect_id: str, state: str) -> bool:
        """Return whether an action's entry is right for an effect that is in this state."""
        shown = self.actions[effect_id]["state"]
        if (shown, state) == ("blocked", "declined"):  # The entry says more: why it did not run.
            return True
        return shown == state and state not in ("pending", "partial")  # A saga's steps move on.

    def update(self, moved: Iterable[EffectView]) -> None:
        """Rewrite the entries of these actions, whose states have changed."""
        for effect in moved:
            content = as_text(effect.data) or effect.summary
            self.actions[effect.id] |= _tool_entry(effect.tool, str(effect.state), content)
            if reply := self._interim.get(effect.id):
                reply["content"] = effect.summary


def declined_text(tool: str) -> str:
    """Return the reply to a decline, for a turn in which no model writes one."""
    return f"Declined. {tool} was not run."


def message_of(event: e.Event) -> Json | None:
    """Return the entry for an event, before a presentation has withheld anything."""
    match event:
        case e.UserSaid(text, attachments) if attachments:
            return {"role": "user", "content": text, "attachments": attachments}
        case e.UserSaid(text) | e.Answered(_, text):
            return {"role": "user", "content": text}
        case e.ModelReplied(message, calls) if message["content"] and any(
            c.agent == LEAD for c in calls
        ):
            return {"role": "assistant", "content": message["content"]}
        case e.CallFinished(_, tool, outcome):
            return _tool_entry(tool, outcome.state, _content(outcome))
        case e.OutcomeLearned(effect_id, notice=notice, is_from_here=True):
            # The action has its own entry already, so this is only what the user was told of it.
            return (
                {"role": "assistant", "content": notice, "effectId": effect_id} if notice else None
            )
        case e.OutcomeLearned(effect_id, tool, outcome, notice=notice):
            content = notice or f"An earlier {tool} is now {outcome.state.replace('_', ' ')}."
            earlier = {"isEarlier": True, "effectId": effect_id}
            return _tool_entry(tool, outcome.state, content) | earlier
        case e.StaffSaid(author, text):
            return {"role": "staff", "content": text, "author": author}
        case e.TurnEnded(failure=Failure(code, reason)):
            return {"role": "assistant", "content": reason, "status": "error", "code": code.value}
        case e.TurnEnded(status, str(text)):
            return {"role": "assistant", "content": text, "status": status}
    return None


def _last_index(entries: list[Json], wanted: Json) -> int:
    return next(index for index in reversed(range(len(entries))) if entries[index] is wanted)


def _content(outcome: Outcome) -> str:
    if outcome.state == "invalid":  # That is for the model. A host's own is the turn's error.
        return ""
    if outcome.failure:
        return outcome.failure.message
    return (outcome.state in ("scheduled", "pending") and outcome.note) or describe(outcome)


def _tool_entry(tool: str, state: str | None, content: str) -> Json:
    return {"role": "tool", "content": content, "tool": tool, "state": state}
