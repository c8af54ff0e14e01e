"""Offering a backend's list as options, which only the user or the user's words choose from."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json, as_text, digest
from onceward.definition.rules import Match, Selection
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.events import Choice, Noted, Question
from onceward.session.state import State


@dataclass(frozen=True, slots=True)
class Picked:
    """A chosen item, with the label that the user saw."""

    item: Any
    shown: Any
    """The item without its private fields."""
    label: str


class SeveralItems(list[Any]):
    """The items of a selection with `many`. A path is read from each, and so gives a list."""


def read_chosen(path: str, chosen: Any) -> Any:
    """Read a path from a chosen item, from each of several, or from a whole result."""
    if isinstance(chosen, SeveralItems):
        return [json_path.read(path, item) for item in chosen]
    return json_path.read(path, chosen)


def pick(
    rule: Selection, source: ToolSpec, note: Noted, arguments: Json, state: State, *, insist: bool
) -> Picked | Question | Outcome:
    """Return the item chosen from a noted result, a question that asks for one, or a failure.

    A lone item or a single match is taken without asking, unless `insist` is set.
    """
    try:
        items = _items(rule, source, note.value)
    except ValueError as error:
        return _failed(ErrorCode.DEPENDENCY_FAILED, f"{source.name} gave {error}.")
    if not items:
        message = f"There is nothing to choose from: {source.name} found none."
        return _failed(ErrorCode.DEPENDENCY_EMPTY, message)

    wanted = json_path.read(rule.match.input_path, arguments) if rule.match else None
    choice_key, basis = f"{note.key}/choice", digest(note.basis, wanted)
    if chosen := state.note(choice_key, basis):
        keys = chosen.value if isinstance(chosen.value, list) else [chosen.value]
        if all(key in items for key in keys):
            return _picked(rule, items, keys)
    # Even a lone item is not taken when the user named something else.
    names = (wanted if rule.many and isinstance(wanted, list) else [wanted]) if wanted else []
    found = [_matching(items, rule.match, name) for name in names if rule.match] or [list(items)]
    if all(len(hits) == 1 for hits in found) and not insist:
        return _picked(rule, items, [hits[0] for hits in found])
    unmatched = [name for name, hits in zip(names, found, strict=False) if not hits]
    offered = [key for key in items if unmatched or any(key in hits for hits in found)]
    choices = [
        Choice(
            id=f"option-{number}" if rule.id_sensitive else key,
            label=items[key].label,
            key=key,
            facts={
                name: json_path.read(path, items[key].shown) for name, path in rule.facts.items()
            },
        )
        for number, key in enumerate(offered, start=1)
    ]
    message = f"Nothing matches {as_text(unmatched[0])!r}. " if unmatched else ""
    message += "Please choose one or more." if rule.many else "Please choose one."
    return Question(
        kind="selection",
        message=message,
        choices=choices,
        note=choice_key,
        basis=basis,
        many=rule.many,
    )


def _picked(rule: Selection, items: dict[str, Picked], keys: list[str]) -> Picked:
    if not rule.many:
        return items[keys[0]]
    each = [picked for key, picked in items.items() if key in keys]
    label = ", ".join(picked.label for picked in each)
    return Picked(SeveralItems(p.item for p in each), [p.shown for p in each], label)


def _items(rule: Selection, source: ToolSpec, result: Any) -> dict[str, Picked]:
    private = source.private_fields
    whole, shown = (_listed(rule, each) for each in (result, json_path.without(result, private)))
    items: dict[str, Picked] = {}
    for item, public in zip(whole, shown, strict=True):
        if not (key := as_text(json_path.read(rule.id_path, item))):
            raise ValueError(f"an item with no {rule.id_path}")
        picked = Picked(
            item, public, as_text(json_path.read(rule.label_path, public)) or "(no label)"
        )
        if items.setdefault(key, picked) != picked:  # the same id, but not the same thing
            items[f"{key}~{len(items)}"] = picked
    return items


def _listed(rule: Selection, result: Any) -> list[Any]:
    listed = json_path.read(rule.items_path, result)
    if not isinstance(listed, list | dict):
        raise ValueError(f"no list at {rule.items_path}")
    return list(listed.values()) if isinstance(listed, dict) else listed


def _matching(items: dict[str, Picked], match: Match, wanted: Any) -> list[str]:
    def folded(value: Any) -> str:
        return unicodedata.normalize("NFKC", as_text(value)).strip().casefold()

    sought = folded(wanted)
    texts = {key: folded(json_path.read(match.item_path, each.item)) for key, each in items.items()}
    exact = [key for key, text in texts.items() if text == sought]
    return exact or [key for key, text in texts.items() if sought in text]


def _failed(code: ErrorCode, message: str) -> Outcome:
    return Outcome("failed", failure=Failure(code, message))
