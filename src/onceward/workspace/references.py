"""Finds the environment variables that an app refers to. No others are sent to a platform."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from onceward._base.json_values import Json
from onceward._base.redaction import SECRET_NAME
from onceward.agents.providers import PROVIDERS, connection_variables, provider_name
from onceward.app.variable import reference_in
from onceward.llm.plugins.wire import WireProvider

_REFERENCE = re.compile(r"\$(?:env\.|ENV:)(\w+)")


def references(config: Any) -> list[str]:
    """Return the sorted names of the variables that a saved app or a `config.yml` refers to."""
    return sorted(set(_within(config)))


def literal_variables(config: Json) -> list[str]:
    """Return the names of a saved app's variables whose values are written in the app."""
    return [v["name"] for v in config.get("appVariables", ()) if not reference_in(v["value"])]


def _within(value: Any) -> Iterator[str]:
    if isinstance(value, str) and (found := _REFERENCE.match(value)):
        yield found[1]
    elif isinstance(value, list):
        for item in value:
            yield from _within(item)
    elif isinstance(value, dict):
        if value.get("type") in ("api-key", "bearer", "basic", "client-credentials"):
            names = map(value.get, ("env", "client_id_env", "clientIdEnv"))
            yield from (name.removeprefix("$ENV:") for name in names if isinstance(name, str))
        if isinstance(value.get("provider"), str) and "model" in value:
            with suppress(ValueError):
                yield from _of_model(value["provider"], value.get("connectionName"))
        yield from _within(list(value.values()))


def _of_model(provider: str, connection: str | None) -> Iterator[str]:
    """Yield the variables that a model's provider reads without the app naming them."""
    if issubclass(wire := PROVIDERS[provider_name(provider)], WireProvider):
        yield from (wire.key_variable, wire.url_variable)
        yield from connection_variables(connection) if connection else ()
        for key, variables in wire.variables.items():
            # Other secrets stay local: a developer's AWS keys give access to far more than a model.
            if not SECRET_NAME.search(key):
                yield from variables
