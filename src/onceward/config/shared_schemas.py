"""Gives each tool of a config those of the top-level `schemas` that its inputs refer to."""

import re
from collections.abc import Mapping
from typing import Any

from onceward._base.json_values import Json, dumps

_REFERENCE = re.compile(r'"\$ref":"#/\$defs/([^"/]+)')


class SharedSchemas:
    def __init__(self, schemas: Mapping[str, Any]) -> None:
        self._schemas = schemas
        self._references: dict[str, list[str]] = {}

    def needed_by(self, schema: Json) -> Json:
        """Return the shared schemas that a schema reaches, apart from those in its own `$defs`."""
        found: Json = {}
        own, waiting = schema.get("$defs") or {}, _REFERENCE.findall(dumps(schema))
        for name in waiting:  # the list grows during the loop
            if name in self._schemas and name not in own and name not in found:
                found[name] = self._schemas[name]
                if name not in self._references:
                    self._references[name] = _REFERENCE.findall(dumps(found[name]))
                waiting += self._references[name]
        return found


def linked(config: Json) -> Json:
    """Return a config's content with the shared schemas moved into the tools that need them."""
    match config:
        case {"schemas": dict(schemas), "tools": list(tools)}:
            shared = SharedSchemas(schemas)
            return config | {"schemas": {}, "tools": [_linked(each, shared) for each in tools]}
    return config


def _linked(entry: Any, shared: SharedSchemas) -> Any:
    match entry:
        case {"tool": {"input_schema": dict(schema)}} if isinstance(schema.get("$defs", {}), dict):
            if needed := shared.needed_by(schema):
                schema = schema | {"$defs": schema.get("$defs", {}) | needed}
                return entry | {"tool": entry["tool"] | {"input_schema": schema}}
    return entry
