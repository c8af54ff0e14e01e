"""Writes an agent's system prompt, and keeps it stable so that providers can cache it.

The date and the lines that hold memory are written into the prompt once. When one of them changes,
the new text is told with the latest message. The prompt is written afresh instead if something
that it holds is gone from memory, or if the model could not tell which line has changed.
"""

from collections.abc import Iterator
from datetime import date, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from onceward._base.clock import Clock, as_datetime, zone
from onceward._base.json_values import Json, as_text, digest
from onceward.context import CallContext
from onceward.definition import prompt_template
from onceward.definition.memory_store import SESSION_META
from onceward.definition.prompt_template import Recall, Template
from onceward.definition.specs import Definition
from onceward.search.words import words
from onceward.session.events import PromptFilled
from onceward.session.model_history import ModelHistory

_TODAY = "today"


class _Passage(NamedTuple):
    template: Template
    key: str | None
    """The passage's name in the journal. A passage with no key is filled in for each request, and
    is never stored."""


class SystemPrompt:
    """A prompt made of template `paragraphs`, then the sentence `ending`, then today's date."""

    def __init__(
        self, paragraphs: list[Template], ending: str, definition: Definition, now: Clock
    ) -> None:
        self._paragraphs = [
            list(map(_passage, prompt_template.passages(each))) for each in paragraphs
        ]
        self._stored = {
            key: template for paragraph in self._paragraphs for template, key in paragraph if key
        }
        fixed_text = "\n".join(text for each in paragraphs for text in _literals(each))
        self._ambiguous = {
            key for key, template in self._stored.items() if fixed_text.count(_label(template)) != 1
        }
        """The passages whose own words also occur elsewhere in the prompt, or that have none."""
        self._ending = ending
        self._stores = definition.stores
        self._zone = zone(definition.timezone)
        self._now = now

    async def change(self, history: ModelHistory, scope: CallContext) -> PromptFilled | None:
        """Return the event that brings `history` up to date with the date and memory, if any."""
        records: dict[str, Any] = {}
        live = {key: await _filled(each, scope, records) for key, each in self._stored.items()}
        today = as_datetime(self._now()).astimezone(self._zone).date()
        live[_TODAY] = _about_today(today, self._zone), 1
        facts = sorted(set(self._facts(records, scope)))
        is_unwritten = history.passages.keys() != live.keys()
        if is_unwritten or history.facts is None or not set(history.facts) <= set(facts):
            return PromptFilled(live, facts=facts)
        told = history.told_passages
        changed = {key: passage for key, passage in live.items() if passage != told[key]}
        for key, (text, _) in changed.items():
            has_lost_words = set(words(text)) < set(words(told[key][0]))
            if has_lost_words or key in self._ambiguous:
                return PromptFilled(live, facts=facts)
        return PromptFilled(changed, is_update=True, facts=facts) if changed else None

    async def message(self, history: ModelHistory, scope: CallContext) -> Json:
        """Return the system message. A passage that `history` does not hold is filled in now."""
        records: dict[str, Any] = {}
        texts = []
        for paragraph in self._paragraphs:
            text = ""
            for template, key in paragraph:
                stored = history.passages.get(key) if key else None
                text += (stored or await _filled(template, scope, records))[0]
            texts.append(text)
        texts.append(f"{self._ending} {history.passages[_TODAY][0]}")
        return {"role": "system", "content": "\n\n".join(filter(None, map(str.strip, texts)))}

    def _facts(self, records: dict[str, Any], scope: CallContext) -> Iterator[str]:
        """Yield a hash for each remembered value in the stored passages.

        The hash covers the record's address, so another tenant's record shares no fact with this.
        """
        request = scope.request
        for template in self._stored.values():
            for store, keys in prompt_template.recalls(template):
                if record := records[store]:
                    spec = self._stores[store]
                    address = spec.address(request.user_id, request.session_uid, scope.context)
                    for place in _places(_value_at(keys, record)):
                        yield digest(store, address.record, list(keys), place)[:12]


def _places(value: Any) -> Iterator[list[Any]]:
    """Yield the path to each value inside `value`. A list item is identified by its content."""
    if isinstance(value, dict):
        yield from ([key, *place] for key, item in value.items() for place in _places(item))
    elif isinstance(value, list):
        yield from ([[item]] for item in value)
    elif as_text(value):
        yield []


def _literals(template: Template) -> list[str]:
    return [piece for piece in template if isinstance(piece, str)]


def _label(template: Template) -> str:
    """Return the longest stretch of fixed words, by which a model would recognise the passage."""
    labels = (text.strip() for text in _literals(template) if any(map(str.isalpha, text)))
    return max(labels, key=len, default="")


def _passage(template: Template) -> _Passage:
    stores = {recall.store for recall in prompt_template.recalls(template)}
    if not stores or SESSION_META in stores:  # a request's metadata is never stored
        return _Passage(template, None)
    written = [list(each) if isinstance(each, tuple) else each for each in template]
    return _Passage(template, digest([x for x in written if isinstance(x, str | list)])[:12])


@lru_cache(maxsize=64)
def _about_today(day: date, where: tzinfo) -> str:
    return f"Today is {day:%A, %Y-%m-%d} ({where})."


async def _filled(
    template: Template, scope: CallContext, records: dict[str, Any]
) -> tuple[str, int]:
    """Return the template's text, and how many of its memory variables have a value.

    `records` caches each store's record, so that no store is read twice.
    """
    texts, count = [], 0
    for piece in template:
        if isinstance(piece, Recall):
            if piece.store not in records:
                records[piece.store] = await _record(piece.store, scope)
            value = _value_at(piece.keys, records[piece.store])
            if value is None and piece.store == SESSION_META:  # its path may start with `metadata`
                value = _value_at(piece.keys, {"metadata": records[piece.store] or None})
            texts.append(as_text(value))
            count += bool(texts[-1])
        else:
            texts.append(piece if isinstance(piece, str) else scope.request.session_id)
    return scope.request.mask("".join(texts)), count


async def _record(store: str, scope: CallContext) -> Any:
    try:
        return await scope.request.services.memory.get(store, scope)
    except ValueError:  # for example, the store is per user and the request has no user
        return None


def _value_at(keys: tuple[str, ...], value: Any) -> Any:
    """Follow `keys` into `value`. In a list, a number picks an item and a name reads every item."""
    for key in keys:
        if isinstance(value, list) and key.isdecimal():
            value = value[int(key)] if int(key) < len(value) else None
        elif isinstance(value, list):
            value = [
                found for item in value if (found := _value_at((key,), item)) is not None
            ] or None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
