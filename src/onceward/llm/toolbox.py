"""Collects the schemas of tool plugins and runs their tools, with one result for every call."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import orjson

from onceward._base.json_values import Json
from onceward._base.schemas import Schema
from onceward._base.suggestions import unknown_name
from onceward._base.threads import call_hook
from onceward.llm.calls import read_arguments, tool_message
from onceward.llm.defaults import plugin_name
from onceward.llm.errors import PluginError
from onceward.llm.registry import configure


class _Offer(NamedTuple):
    """One tool's schema, with the plugin instance and state that run the tool."""

    schema: Json
    plugin: Any
    state: Json


class Toolbox:
    """The tools of some plugins, initialized with one config. Tool names must be unique."""

    def __init__(self, plugins: Iterable[type], config: Mapping[str, Any]) -> None:
        self._offers: dict[str, _Offer] = {}
        for plugin in (cls() for cls in plugins):
            completed = configure(config, [plugin])
            state = plugin.init(completed) if hasattr(plugin, "init") else {"config": completed}
            for schema in plugin.get_tool_schemas(state):
                self._add(_Offer(schema, plugin, state))

    def _add(self, offer: _Offer) -> None:
        owner = plugin_name(type(offer.plugin))
        name = offer.schema.get("function", {}).get("name")
        if not name:
            raise PluginError(
                f"Each tool schema of the plugin {owner!r} must have the form "
                "{'type': 'function', 'function': {'name': ...}}."
            )
        if name in self._offers:
            first = plugin_name(type(self._offers[name].plugin))
            raise PluginError(f"The plugins {first!r} and {owner!r} both offer the tool {name!r}.")
        self._offers[name] = offer

    @property
    def schemas(self) -> list[Json]:
        return [offer.schema for offer in self._offers.values()]

    async def execute(self, call: Mapping[str, Any]) -> Json:
        """Run one call and return its tool message. A failure becomes an error message."""
        name = call["function"]["name"]
        try:
            content, failed = await self._run(name, read_arguments(call))
        except Exception as error:
            content, failed = f"Error: {str(error) or type(error).__name__}", True
        return tool_message(call.get("id", ""), name, content, is_error=failed)

    async def _run(self, name: str, arguments: Json) -> tuple[str, bool]:
        if name not in self._offers:
            raise ValueError(unknown_name("tool", name, self._offers))
        schema, plugin, state = self._offers[name]
        if problems := Schema(schema["function"].get("parameters") or {}).problems(arguments):
            raise ValueError(f"Invalid arguments: {'; '.join(map(str, problems))}")
        result = await call_hook(plugin.execute_tool, name, arguments, state)
        if not isinstance(result, Mapping) or "success" not in result:
            raise PluginError(
                "execute_tool() must return {'success': ..., 'result' or 'error': ...}."
            )
        text = getattr(plugin, "format_tool_result", _format_result)(result, state)
        return text, not result["success"]


def _format_result(result: Mapping[str, Any], state: Json) -> str:
    if not result["success"]:
        return f"Error: {result.get('error', 'the tool failed')}"
    value = result.get("result")
    if isinstance(value, str):
        return value
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
