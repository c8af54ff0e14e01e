"""Reading the time for which an action is scheduled from its arguments."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from onceward._base.clock import as_datetime, zone
from onceward._base.json_values import type_adapter
from onceward._base.schemas import pointer
from onceward.definition.rules import MAX_WAIT_MS
from onceward.errors import ErrorCode
from onceward.ledger.action import Action
from onceward.ledger.outcome import Failure, Outcome


def scheduled(action: Action, timezone: str, now: int) -> Action | Outcome:
    """Return the action with its `run_at`, or a refusal if that time is not usable.

    A time with no zone is in the app's. An action whose optional time is left out runs at once.
    """
    name = action.tool.run_at
    if not name or (given := (action.arguments | action.shown).get(name)) is None:
        return action
    problem = "must be a date and time, such as 2030-01-31T09:00:00+01:00"
    with suppress(ValueError, OverflowError):
        moment: datetime = type_adapter(datetime).validate_python(given)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone(timezone))
        wait = moment.timestamp() * 1000 - now
        if -action.tool.grace_ms < wait <= MAX_WAIT_MS:
            return replace(action, run_at=moment)
        today = as_datetime(now).astimezone(zone(timezone)).isoformat(timespec="minutes")
        problem = (
            f"{'has passed' if wait < 0 else 'is more than ten years away'}. It is now {today}"
        )
    message, details = f"Invalid arguments: {name} {problem}.", {"fields": [pointer([name])]}
    return Outcome("invalid", failure=Failure(ErrorCode.INPUT_INVALID, message, details))
