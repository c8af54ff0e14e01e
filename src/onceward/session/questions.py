"""A stored question in the forms that callers get."""

from collections.abc import Mapping

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json, copied
from onceward.definition.specs import ToolSpec
from onceward.ledger.records import title_of
from onceward.results import Confirmation, Option, Question, Selection
from onceward.session import events as e


def confirmation_of(question: e.Question, given: Json) -> Confirmation:
    """Return a confirmation. `given` is for the first release's, which stored no arguments."""
    return Confirmation(
        id=question.id,
        expires_at=as_datetime(question.expires_at or 0),
        preview=copied(question.preview),
        arguments=copied(given if question.arguments is None else question.arguments),
        warnings=question.warnings,
    )


def selection_of(question: e.Question) -> Selection:
    return Selection(
        id=question.id,
        expires_at=as_datetime(question.expires_at or 0),
        options=[Option(id=c.id, label=c.label, facts=copied(c.facts)) for c in question.choices],
        many=question.many,
    )


def question_of(asked: e.Asked, seq: int, tools: Mapping[str, ToolSpec]) -> Question:
    """Return the question that the event at position `seq` asked."""
    question, kind = asked.question, asked.question.kind
    return Question(
        id=question.id or f"inp_{seq}",
        kind=kind,
        message=question.message,
        tool=asked.tool,
        title=title_of(asked.tool, tools),
        missing=question.missing,
        selection=selection_of(question) if kind == "selection" else None,
        confirmation=confirmation_of(question, {}) if kind == "confirmation" else None,
    )


def closes(event: e.Event, question: Question) -> bool:
    """Return whether an event ends the wait for a question, as it does in the fold."""
    match event:
        case e.Asked(other):
            return other.id != question.id
        case e.CallFinished(_, tool, outcome):
            return tool == question.tool and outcome.state != "invalid"
        case e.Dropped(reason):
            return reason != "interrupted"
        case e.TurnEnded(status):  # The first release's questions name no tool.
            return status == "completed"
    return isinstance(event, e.Answered | e.CallStarted | e.HandedOff)
