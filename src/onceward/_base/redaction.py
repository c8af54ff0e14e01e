"""Masks known secrets in values that will be shown or stored."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

MASK = "[redacted]"
MIN_LENGTH = 6
"""A shorter secret is taken for a placeholder, because masking it would garble ordinary text."""

SECRET_NAME = re.compile(r"(key|token|secret|password|authorization|credentials?|cookie)$", re.I)


def secrets_in(config: Mapping[str, Any]) -> Iterator[str]:
    """Yield the strings in a config, and in its `headers`, whose keys suggest a secret."""
    for name, value in config.items():
        if name == "headers" and isinstance(value, Mapping):
            yield from secrets_in(value)
        elif isinstance(value, str) and SECRET_NAME.search(name):
            yield value.strip().removeprefix("Bearer ")


def redact(value: Any, secrets: Collection[str]) -> Any:
    """Return a copy of a JSON-like value with each secret masked in all strings and keys."""
    if isinstance(value, str):
        for secret in secrets:
            if len(secret) >= MIN_LENGTH:
                value = value.replace(secret, MASK)
        return value
    if isinstance(value, Mapping):
        return {redact(key, secrets): redact(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact(item, secrets) for item in value]
    return value
