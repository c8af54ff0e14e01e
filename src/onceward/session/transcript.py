"""A session as its user saw it: a view of its journal, without what the presentation withheld."""

from collections.abc import AsyncIterable

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.definition.specs import LEAD
from onceward.ledger.outcome import Failure, Outcome
from onceward.session import events as e
from onceward.session.model_history import describe
from onceward.store.journal import Entry


async def history(journal: AsyncIterable[tuple[Entry, e.Event]]) -> list[Json]:
    messages: list[Json] = []
    is_ai = False
    withheld: list[tuple[Json, str]] = []
    """Under `ai`, the turn's tool entries so far, each with the content that it lacks."""
    async for entry, event in journal:
        if isinstance(event, e.TurnStarted):
            is_ai, withheld = event.presentation == "ai", []
        elif isinstance(event, e.TurnEnded) and event.message is None:
            for message, content in withheld:  # with no words for it, the user was given the data
                message["content"] = content
        if found := _message(event):
            messages.append(found | {"at": as_datetime(entry.at).isoformat()})
            if is_ai and isinstance(event, e.CallFinished):
                if event.outcome.state == "succeeded":
                    withheld.append((messages[-1], found["content"]))
                messages[-1]["content"] = ""
    return messages


def _message(event: e.Event) -> Json | None:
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
            content = describe(outcome) if outcome.failure is None else outcome.failure.message
            is_for_model = outcome.state == "invalid"  # a host's own is the turn's error
            return _tool_entry(tool, outcome, "" if is_for_model else content)
        case e.OutcomeLearned(_, tool, outcome, notice=notice):
            state = outcome.state.replace("_", " ")
            content = notice or f"An earlier {tool} is now {state}."
            return _tool_entry(tool, outcome, content) | {"isEarlier": True}
        case e.StaffSaid(author, text):
            return {"role": "staff", "content": text, "author": author}
        case e.TurnEnded(failure=Failure(code, reason)):
            return {"role": "assistant", "content": reason, "status": "error", "code": code.value}
        case e.TurnEnded(status, str(text)):
            return {"role": "assistant", "content": text, "status": status}
    return None


def _tool_entry(tool: str, outcome: Outcome, content: str) -> Json:
    return {"role": "tool", "content": content, "tool": tool, "state": outcome.state}
