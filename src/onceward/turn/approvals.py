"""The text that asks a user to approve an action."""

from onceward.ledger.action import Action
from onceward.ledger.wording import REPEATED, moment
from onceward.result_text import APPROVAL


def prompt(action: Action, warned: list[str], *, has_just_run: bool) -> str:
    """Return the question that asks for approval, followed by the warnings.

    `has_just_run` means that the same action succeeded in this very turn, as happens when a small
    model repeats itself. The question then says so first.
    """
    question = f"{APPROVAL} {action.tool.title or action.tool.name}?"
    if has_just_run:
        question = f"That has succeeded. {question[:-1]} a second time?"
        warned = [each for each in warned if each != REPEATED]
    review = "Staff will then review it." if action.is_reviewed else None
    time = f"It will run at {moment(action.run_at)}." if action.run_at else None
    return " ".join(filter(None, [question, review, time, *warned]))
