"""Builds the transcript of a session: the journal's events as the user saw them."""

from collections.abc import AsyncIterable

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.definition.specs import LEAD
from onceward.ledger.outcome import Failure, Outcome
from onceward.session import events as e
from onceward.session.model_history import describe
from onceward.store.journal import Entry


async def history(journal: AsyncIterable[tuple[Entry, e.Event]]) -> list[Json]:
    """Return the messages of the user, the assistant, tools and staff, oldest first.

    In a turn with `ai` presentation, the model puts tool results into its own words, so the tool
    entries have empty content.
    """
    messages: list[Json] = []
    is_ai = False
    withheld: list[tuple[Json, str]] = []
    """With `ai` presentation: the turn's successful tool entries, each with its hidden content."""
    async for entry, event in journal:
        if isinstance(event, e.TurnStarted):
            is_ai, withheld = event.presentation == "ai", []
        elif isinstance(event, e.TurnEnded) and event.message is None:
            # The turn ended without a message, so the user was given the tools' data after all.
            for message, content in withheld:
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
            # The complaint about an invalid call is meant for the model. If the host application
            # made the call, the complaint appears as the turn's error instead.
            is_for_model = outcome.state == "invalid"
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
