"""A provider with no language model, for first runs and for testing an app's plumbing.

The provider matches the user's words against the tools on offer, takes the values that a message
gives, and shows results as plain text. It has no knowledge of any particular app.
"""

import re
from itertools import takewhile
from typing import Any

import orjson

from onceward._base import json_path
from onceward._base.json_schema import field_at, keys_of
from onceward._base.json_values import Json, as_text, dumps
from onceward.agents.offline_values import given_in, id_for_label, read
from onceward.llm.calls import tool_call
from onceward.llm.defaults import Step
from onceward.search.tool_retrieval import Candidate, index_of

NOTICE = "No language model is in use: your words are matched against the app's tools."
CLEAR_LEAD = 1.5
"""The best tool is chosen only if its score is at least this many times the second best's."""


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
        return _answer(text, waiting["tool_name"], waiting["missing"][0], tools, messages)
    if best := _best_match(text, tools):
        return _start(best, text, tools)
    if waiting and waiting["waiting"] == "selection":
        return _say("The question above is still open. Give an option's name or its number.")
    if waiting:
        return _say("The question above is still open. Typed words cannot answer it.")
    if not tools:
        return _say("There is no language model to answer, and there are no tools to run.")
    lines = [
        f"{number}. {(tool['function']['description'] or name.replace('_', ' ')).splitlines()[0]}"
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
    close = [candidates[h.position].name for h in hits if CLEAR_LEAD * h.score > hits[0].score]
    if len(close) == 2:  # The message may give more of one tool's inputs than of the other's.
        counts = [len(given_in(text, tools[name])) for name in close]
        close = [name for name, count in zip(close, counts, strict=True) if count > min(counts)]
    return close[0] if close else None


def _answer(text: str, tool: str, at: str, tools: dict[str, Json], messages: list[Json]) -> Json:
    """Use `text` as the missing field's value, or as a new request if it is not a valid value."""
    schema, keys = tools[tool]["function"]["parameters"], keys_of(at)
    results = (message["content"] for message in messages if message["role"] == "tool")
    try:
        value = id_for_label(text, keys[-1], results)
        value = read(text, field_at(schema, at), schema) if value is None else value
    except ValueError as wanted:
        best = _best_match(text, tools)
        return _start(best, text, tools) if best else _say(f"Please enter {wanted}.")
    # An answer such as "40 to the gym" can also name an option.
    also = {} if value == text else given_in(text, tools[tool])
    named = {name: also[name] for name in tools[tool].get("matched", ()) if name in also}
    return _call(tool, json_path.put(named, keys, value))


def _start(name: str, text: str, tools: dict[str, Json]) -> Json:
    is_request = not (tools[name].get("worker") or text == name)
    return _call(name, given_in(text, tools[name]) if is_request else {})


def _readable(content: str) -> str:
    """Return a tool result as plain text, without the parts that are meant for a model."""
    lines = []
    for line in content.partition("\n\nHow to present this: ")[0].splitlines():
        if line.startswith("Chosen: {"):
            continue
        try:
            lines += (
                _as_lines(orjson.loads(line)) if line.startswith(("{", "[")) else [_reworded(line)]
            )
        except orjson.JSONDecodeError:
            lines.append(line)
    return "Done." if lines in ([], ["null"]) else "\n".join(lines)


def _reworded(line: str) -> str:
    """Take from an error what is meant for a model: its prefixes, pointers and identifiers."""
    if not line.startswith("Error: "):
        return line
    said = re.sub(r"^Error: (Invalid arguments: /?)?", "", line)
    said = re.sub(r"\b[a-z]+(_[a-z]+)+\b", lambda name: name[0].replace("_", " "), said)
    return said[:1].upper() + said[1:]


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
