"""Substitutes stand-ins for tool input names that a provider rejects, like `$filter` or `ids[]`."""

import re
from collections.abc import Mapping
from typing import Any, Self

from onceward._base.json_values import Json, as_text
from onceward.llm.calls import read_arguments, short_id, tool_calls

_PLAIN = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


class InputNames:
    """Renames tool inputs in a request, and restores the original names in the model's calls."""

    def __init__(self, tools: list[Json], stand_ins: dict[str, dict[str, str]]) -> None:
        """Rename the inputs of `tools`. `stand_ins[tool][input]` is an input's new name."""
        self._stand_ins = stand_ins
        self.tools = [self._declared(tool) for tool in tools]

    @classmethod
    def needed_for(cls, config: Mapping[str, Any]) -> Self | None:
        """Return a renamer for the config's tools, or None if all input names are acceptable."""
        stand_ins = {}
        for tool in (tools := config.get("tools") or []):
            match tool:
                case {"function": {"name": name, "parameters": {"properties": dict(inputs)}}}:
                    if refused := [each for each in inputs if not _PLAIN.fullmatch(each)]:
                        stand_ins[name] = {each: _stand_in(each) for each in refused}
        return cls(tools, stand_ins) if stand_ins else None

    def outgoing(self, messages: list[Json]) -> list[Json]:
        """Return the messages with stand-ins in the arguments of earlier tool calls."""
        return [_with_names(message, self._stand_ins) for message in messages]

    def incoming(self, reply: list[Json]) -> list[Json]:
        """Return the reply with the original names in the arguments of its tool calls."""
        originals = {
            tool: {v: k for k, v in names.items()} for tool, names in self._stand_ins.items()
        }
        return [_with_names(message, originals) for message in reply]

    def _declared(self, tool: Json) -> Json:
        if not (names := self._stand_ins.get(tool["function"]["name"])):
            return tool
        schema = dict(tool["function"]["parameters"])
        schema["properties"] = _renamed(schema["properties"], names)
        if "required" in schema:
            schema["required"] = [names.get(each, each) for each in schema["required"]]
        return tool | {"function": tool["function"] | {"parameters": schema}}


def _stand_in(name: str) -> str:
    """Return an acceptable name. A hash suffix keeps similar names from colliding."""
    return f"{re.sub(r'[^a-zA-Z0-9_.-]', '_', name)[:58]}_{short_id(name)[:5]}"


def _renamed(fields: Json, names: dict[str, str]) -> Json:
    return {names.get(name, name): value for name, value in fields.items()}


def _with_names(message: Json, names: dict[str, dict[str, str]]) -> Json:
    if not any(call["function"]["name"] in names for call in tool_calls(message)):
        return message
    calls = [_call(each, names.get(each["function"]["name"], {})) for each in tool_calls(message)]
    return message | {"metadata": message["metadata"] | {"tool_calls": calls}}


def _call(call: Json, names: dict[str, str]) -> Json:
    try:
        arguments = as_text(_renamed(read_arguments(call), names))
    except ValueError:  # a call with broken arguments is never run, so leave it unchanged
        return call
    return call | {"function": call["function"] | {"arguments": arguments}}
