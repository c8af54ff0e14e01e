"""Reading the environment variables that a definition names."""

import re
from collections.abc import Mapping

Env = Mapping[str, str]

REFERENCE = r"\$ENV:([A-Za-z_][A-Za-z0-9_]*)"


def expanded(text: str, env: Mapping[str, str]) -> str:
    """Replace a leading `$ENV:NAME` with its value. Raise `ValueError` if that is not set."""
    return re.sub(f"^{REFERENCE}", lambda found: _value(found[1], env), text)


def secret(name: str, env: Mapping[str, str]) -> str:
    """Return the key in a variable. Raise `ValueError` if it is unset or unfit for a header."""
    name = name.removeprefix("$ENV:")
    if not (key := _value(name, env)).isprintable():
        raise ValueError(f"The variable {name} holds a character that no key has.")
    return key


def _value(name: str, env: Mapping[str, str]) -> str:
    if value := env.get(name, "").strip():
        return value
    raise ValueError(f"The environment variable {name} is not set.")
