"""How the offline provider finds a tool's inputs in what the user wrote.

A value is taken only if there is one field that it can be for. The user is asked for the rest.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import orjson

from onceward._base import numbers
from onceward._base.json_schema import resolved
from onceward._base.json_values import Json, as_text
from onceward.search.words import FUNCTION_WORDS, words

_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_LONE_NUMBER = re.compile(rf"(?<![\w.,:/-]){_NUMBER.pattern}(?![\w/-]|[.,:]\d)")
_DATE = re.compile(r"\b\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:\d\d)?)?")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_QUOTED_OR_CODE = re.compile(r'(?<=["“])[^"“”]+(?=["”])|#?\b[A-Za-z]+[-_]?\d[\w-]*')
_AFTER_PREPOSITION = re.compile(r"\b(?:to|for|from|with|at)\s+([^,.!?]+)", re.IGNORECASE)
_TRUTH = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def read(text: str, field: Json, root: Json) -> Any:
    """Parse `text` as a field's value, or raise a ValueError that says what was wanted."""
    field = _plain(field, root)
    if options := _options(field):
        exact = [value for label, value in options if label.casefold() == text.casefold()]
        named = [value for label, value in options if {*words(label)} <= {*words(text)}]
        return _only(exact or named, f"one of: {', '.join(label for label, _ in options)}")
    match field.get("type"):
        case "number" | "integer":
            number = _only(_NUMBER.findall(text), "a number").replace(",", "")
            return float(number) if "." in number or len(number) > 18 else int(number)
        case "boolean":
            return _only(
                list({_TRUTH[word] for word in words(text) if word in _TRUTH}), "yes or no"
            )
        case "array" if not text.startswith("["):
            item = resolved(root, field.get("items"))
            return [read(part.strip(), item, root) for part in text.split(",")]
        case "array" | "object":
            try:
                return numbers.loads(text, str)
            except orjson.JSONDecodeError:
                raise ValueError("it as JSON") from None
    return text


def given_in(text: str, tool: Json) -> Json:
    """Return the values that a message gives for a tool's inputs."""
    root = tool["function"]["parameters"]
    fields = {name: _plain(each, root) for name, each in root.get("properties", {}).items()}
    required, found = root.get("required", ()), {}

    def take(pattern: re.Pattern[str], fits: Callable[[str, Json], object]) -> None:
        """Use up what matches. If it is one value, and one field fits it, that is the field's."""
        nonlocal text
        names = [name for name, field in fields.items() if name not in found and fits(name, field)]
        if len(values := pattern.findall(text)) == len(names) == 1:
            with suppress(ValueError):
                found[names[0]] = read(values[0].strip(), fields[names[0]], root)
        text = pattern.sub(",", text)

    for wanted in fields:
        label = re.escape(wanted).replace("_", "[ _]")
        take(re.compile(rf"(?i)\b{label}\s*[:=]\s*(.+?)(?=[,;] |$)"), _named(wanted))
    take(_DATE, lambda name, field: _is_about(name, field, {"date", "when", "day"}))
    take(_EMAIL, lambda name, field: _is_about(name, field, {"email"}))
    plain = [name for name in required if "format" not in fields.get(name, {})]
    take(_QUOTED_OR_CODE, lambda name, field: name in plain and _is_free_text(field))
    take(_LONE_NUMBER, lambda name, field: name in required and _is_number(field))
    said = {*words(text)} - FUNCTION_WORDS  # so that "it's" does not choose the size S
    for name, field in fields.items():
        named = [v for label, v in _options(field) if words(label) and {*words(label)} <= said]
        if len(named) == 1:
            found.setdefault(name, named[0])
    if len(matched := [each for each in tool.get("matched", ()) if each in fields]) == 1:
        about = tool["function"]["name"], tool["function"]["description"], *tool.get("hints", ())
        known = {*FUNCTION_WORDS, *words(" ".join((*about, *map(as_text, found.values()))))}
        if (label := _unknown_name(text, known)) and _is_free_text(fields[matched[0]]):
            found.setdefault(matched[0], label)
    return found


def id_for_label(text: str, name: str, results: Iterable[str]) -> Any:
    """Return the id of the one item in these tool results that `text` names, or else None."""
    if words(name)[-1:] != ["id"]:
        return None
    ids = {
        found
        for result in results
        for item in _items(result)
        if isinstance(found := item.get(name, item.get("id")), str | int)
        and any(isinstance(each, str) and words(each) == words(text) for each in item.values())
    }
    return ids.pop() if len(ids) == 1 else None


def _items(result: str) -> Iterator[Json]:
    def within(value: Any) -> Iterator[Json]:
        if isinstance(value, dict):
            yield value
        if isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from within(each)

    for line in result.splitlines():
        with suppress(orjson.JSONDecodeError):
            yield from within(orjson.loads(line))


def _unknown_name(text: str, known: Collection[str]) -> str:
    """Return the words that are left over, preferring those placed or spelt like a name."""
    capitalised = " ".join(word for word in text.split()[1:] if word[0].isupper())
    for phrase in (*_AFTER_PREPOSITION.findall(text), capitalised, text):
        if kept := [w for w in phrase.split() if any(each not in known for each in words(w))]:
            return " ".join(kept).strip(",.!?")
    return ""


def _plain(field: Any, root: Json) -> Json:
    """Return a field's schema with one type, and without the wrapper that makes it optional."""
    outer = resolved(root, field)
    inner: Json = next((each for each in outer.get("anyOf", ()) if "const" not in each), {})
    whole = resolved(root, inner) | outer
    return whole | {"type": whole["type"][0]} if isinstance(whole.get("type"), list) else whole


def _options(field: Json) -> list[tuple[str, Any]]:
    """Return the label and the value of each of a field's options."""
    titled = [each for each in field.get("oneOf") or field.get("anyOf", ()) if "const" in each]
    return [(each.get("title") or as_text(each["const"]), each["const"]) for each in titled] or [
        (as_text(value), value) for value in field.get("enum", ())
    ]


def _named(wanted: str) -> Callable[[str, Json], bool]:
    return lambda name, _: name == wanted


def _is_about(name: str, field: Json, subjects: set[str]) -> bool:
    return _is_free_text(field) and bool(subjects & {*words(f"{name} {field.get('format', '')}")})


def _is_free_text(field: Json) -> bool:
    return field.get("type") == "string" and not _options(field)


def _is_number(field: Json) -> bool:
    return field.get("type") in ("number", "integer")


def _only(found: list[Any], wanted: str) -> Any:
    if len(found) != 1:
        raise ValueError(wanted)
    return found[0]
