"""An agent's system prompt, kept the same from turn to turn so that providers can cache it.

The date and the lines that hold memory are written into it once. When one changes, the new text is
told with the latest message. When a value is deleted, the prompt is written afresh without it.
"""

from datetime import date, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from onceward._base.clock import Clock, as_datetime
from onceward._base.json_values import Json, as_text, digest
from onceward.context import CallContext
from onceward.definition import prompt_template
from onceward.definition.memory_store import SESSION_META
from onceward.definition.prompt_template import (
    Recall,
    Template,
)
from onceward.session.events import PromptFilled
from onceward.session.model_history import ModelHistory

_TODAY = "today"


class _Passage(NamedTuple):
    template: Template
    key: str | None
    """Its name in the journal. One without is filled in for each request, and never stored."""


class SystemPrompt:
    def __init__(self, paragraphs: list[Template], ending: str, zone: tzinfo, now: Clock) -> None:
        """`ending` is a last sentence, which the date follows."""
        self._paragraphs = [
            list(map(_passage, prompt_template.passages(each))) for each in paragraphs
        ]
        self._stored = [each for paragraph in self._paragraphs for each in paragraph if each.key]
        self._ending = ending
        self._zone = zone
        self._now = now

    async def change(self, thread: ModelHistory, scope: CallContext) -> PromptFilled | None:
        """The event that brings a thread up to date with the calendar and with memory."""
        records: dict[str, Any] = {}
        live = {str(key): await filled(template, scope, records) for template, key in self._stored}
        today = as_datetime(self._now()).astimezone(self._zone).date()
        live[_TODAY] = _about_today(today, self._zone), 1
        told = thread.told_passages
        if thread.passages.keys() != live.keys() or any(live[k][1] < told[k][1] for k in live):
            return PromptFilled(live)
        changed = {key: passage for key, passage in live.items() if passage != told[key]}
        return PromptFilled(changed, is_update=True) if changed else None

    async def message(self, thread: ModelHistory, scope: CallContext) -> Json:
        """The system message. A passage that the thread does not hold is filled in now."""
        records: dict[str, Any] = {}
        texts = []
        for paragraph in self._paragraphs:
            text = ""
            for template, key in paragraph:
                stored = thread.passages.get(key) if key else None
                text += (stored or await filled(template, scope, records))[0]
            texts.append(text)
        texts.append(f"{self._ending} {thread.passages[_TODAY][0]}")
        return {"role": "system", "content": "\n\n".join(filter(None, map(str.strip, texts)))}


def _passage(template: Template) -> _Passage:
    stores = {recall.store for recall in prompt_template.recalls(template)}
    if not stores or SESSION_META in stores:  # a call's metadata is never stored
        return _Passage(template, None)
    written = [list(each) if isinstance(each, tuple) else each for each in template]
    return _Passage(template, digest([x for x in written if isinstance(x, str | list)])[:12])


@lru_cache(maxsize=64)
def _about_today(day: date, where: tzinfo) -> str:
    return f"Today is {day:%A, %Y-%m-%d} ({where})."


async def filled(
    template: Template, scope: CallContext, records: dict[str, Any]
) -> tuple[str, int]:
    """The text, and how many of its memory variables have a value. `records` saves reads."""
    texts, count = [], 0
    for piece in template:
        if isinstance(piece, Recall):
            if piece.store not in records:
                records[piece.store] = await _record(piece.store, scope)
            texts.append(as_text(_at(piece.keys, records[piece.store])))
            count += bool(texts[-1])
        else:
            texts.append(piece if isinstance(piece, str) else scope.request.session_id)
    return scope.request.mask("".join(texts)), count


async def _record(store: str, scope: CallContext) -> Any:
    try:
        return await scope.request.services.memory.get(store, scope)
    except ValueError:  # such as a user's store, with no user
        return None


def _at(keys: tuple[str, ...], value: Any) -> Any:
    """A number picks from a list, and a name is read from each of its items."""
    for key in keys:
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif isinstance(value, list):
            value = [found for item in value if (found := _at((key,), item)) is not None] or None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
