"""A provider with no language model, for first runs and for testing an app's plumbing.

The provider matches the user's words against the tools on offer, parses each answer by its field's
schema, and shows results as plain text. It has no knowledge of any particular app.
"""

import re
from itertools import takewhile
from typing import Any

import orjson

from onceward._base import json_path, numbers
from onceward._base.json_schema import field_at, keys_of, resolved
from onceward._base.json_values import Json, as_text, dumps
from onceward.llm.calls import tool_call
from onceward.llm.defaults import Step
from onceward.search.index import words
from onceward.search.tool_retrieval import Candidate, index_of

NOTICE = "No language model is in use: your words are matched against the app's tools."
CLEAR_LEAD = 1.5
"""The best tool is chosen only if its score is at least this many times the second best's."""

_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_TRUTH = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


class OfflineProvider:
    """The provider plugin named `offline`. It makes no network request."""

    name = "offline"
    version = "1.0.0"
    uses_language_model = False

    async def call_api_async(self, native: list[Json], state: Json) -> Step:
        reply = _reply(
            native,
            {
                t["function"]["name"]: t
                for t in state["config"].get("tools", ())
                if not t.get("aside")
            },
        )
        reply["metadata"]["offline"] = True
        return [], [reply], [*native, reply], state


def _reply(messages: list[Json], tools: dict[str, Json]) -> Json:
    """Return the next message: the latest results as text, a tool call, or a menu of tools."""
    if results := list(takewhile(lambda message: message["role"] == "tool", reversed(messages))):
        text = "\n".join(_readable(result["content"]) for result in reversed(results))
        return _say(text, after=results[0]["metadata"]["tool_name"])
    text, marks = messages[-1]["content"].strip(), [m.get("metadata") or {} for m in messages]
    waiting = next((each for each in reversed(marks) if each.get("waiting")), None)
    before = marks[-2] if len(marks) > 1 else {}
    menu = before.get("menu", ())
    if name := {str(number): name for number, name in enumerate(menu, 1)}.get(text.rstrip(".")):
        return _call(name, {"task": "?"} if tools.get(name, {}).get("worker") else {})
    if text.isdecimal() and tools.get(before.get("after", ""), {}).get("worker"):
        return _call(before["after"], {})  # the number answers that worker's menu
    if waiting and waiting["waiting"] == "input" and waiting["tool_name"] in tools:
        return _answer(text, waiting["tool_name"], waiting["missing"][0], tools)
    if best := _best_match(text, tools):
        return _call(best, {})
    if waiting:
        return _say("The question above is still open. Typed words cannot answer it.")
    if not tools:
        return _say("There is no language model to answer, and there are no tools to run.")
    lines = [
        f"{number}. {name}: {tool['function']['description'].splitlines()[0]}"
        if tool["function"]["description"]
        else f"{number}. {name}"
        for number, (name, tool) in enumerate(tools.items(), 1)
    ]
    return _say("\n".join(["What would you like to do? Give a number.", *lines]), menu=list(tools))


def _best_match(text: str, tools: dict[str, Json]) -> str | None:
    """Return the tool that clearly matches `text` best, or None if no tool does."""
    candidates = tuple(
        Candidate(name, tool["function"]["description"], tuple(tool.get("hints", ())))
        for name, tool in tools.items()
    )
    if text in tools:
        return text
    hits = index_of(candidates).search(text, 2)
    is_clear = len(hits) == 1 or (hits and hits[0].score >= CLEAR_LEAD * hits[1].score)
    return candidates[hits[0].position].name if is_clear else None


def _answer(text: str, tool: str, at: str, tools: dict[str, Json]) -> Json:
    """Use `text` as the missing field's value, or as a new request if it is not a valid value."""
    schema = tools[tool]["function"]["parameters"]
    try:
        value = _read(text, field_at(schema, at), schema)
    except ValueError as wanted:
        best = _best_match(text, tools)
        return _call(best, {}) if best else _say(f"Please enter {wanted}.")
    return _call(tool, json_path.put({}, keys_of(at), value))


def _read(text: str, field: Json, root: Json) -> Any:
    """Parse `text` as a field's value, or raise a ValueError that says what was wanted."""
    if choices := field.get("enum"):
        exact = [each for each in choices if as_text(each).casefold() == text.casefold()]
        named = [each for each in choices if {*words(as_text(each))} <= {*words(text)}]
        return _only(exact or named, f"one of: {', '.join(map(as_text, choices))}")
    kind = field.get("type") or resolved(root, next(iter(field.get("anyOf", ())), {})).get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "number" | "integer":
            number = _only(_NUMBER.findall(text), "a number").replace(",", "")
            return float(number) if "." in number or len(number) > 18 else int(number)
        case "boolean":
            return _only(
                list({_TRUTH[word] for word in words(text) if word in _TRUTH}), "yes or no"
            )
        case "array" if not text.startswith("["):
            item = resolved(root, field.get("items"))
            return [_read(part.strip(), item, root) for part in text.split(",")]
        case "array" | "object":
            try:
                return numbers.loads(text, str)
            except orjson.JSONDecodeError:
                raise ValueError("it as JSON") from None
    return text


def _only(found: list[Any], wanted: str) -> Any:
    if len(found) != 1:
        raise ValueError(wanted)
    return found[0]


def _readable(content: str) -> str:
    """Return a tool result as plain text, without the parts that are meant for a model."""
    lines = []
    for line in content.partition("\n\nHow to present this: ")[0].splitlines():
        if line.startswith("Chosen: {"):
            continue
        try:
            lines += _as_lines(orjson.loads(line)) if line.startswith(("{", "[")) else [line]
        except orjson.JSONDecodeError:
            lines.append(line)
    return "Done." if lines in ([], ["null"]) else "\n".join(lines)


def _as_lines(value: Any) -> list[str]:
    """Return a JSON value as indented lines of plain text."""
    if isinstance(value, list):
        return [f"- {', '.join(map(str.strip, _as_lines(item)))}" for item in value] or ["(none)"]
    if not isinstance(value, dict):
        return [as_text(value)]
    lines = []
    for key, item in value.items():
        inner, label = _as_lines(item), key.replace("_", " ")
        is_nested = item and isinstance(item, dict | list)
        lines += (
            [f"{label}:", *(f"  {x}" for x in inner)] if is_nested else [f"{label}: {inner[0]}"]
        )
    return lines or ["(none)"]


def _say(text: str, **marks: Any) -> Json:
    return {"role": "assistant", "content": text, "metadata": {"finish_reason": "stop", **marks}}


def _call(tool: str, arguments: Json) -> Json:
    return _say("", finish_reason="tool_calls", tool_calls=[tool_call("", tool, dumps(arguments))])
