"""Debug logging to standard error, controlled by the `LOG_*` environment variables.

`logger()` returns None for a level that is off, so a request without logging costs one check per
chunk and never imports structlog. The host application's logging configuration, including
structlog's global settings, is not changed.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from onceward._base.json_values import Json
from onceward._base.redaction import redact, secrets_in

Log = Callable[..., None]
"""Called as `log(scope, event, **fields)`."""

_LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "WARN": 30, "ERROR": 40, "CRITICAL": 50}
_STANDARD_FIELDS = frozenset({"event", "timestamp", "level", "logger"})
_CONDITION = re.compile(r"(.+?):(?:(exists|nonempty)|(equals|contains):(.*))", re.DOTALL)


def logger(level: str, config: Mapping[str, Any]) -> Log | None:
    """Return a function that logs at `level`, or None if that level is off.

    The function masks the secrets in `config`.
    """
    env = os.environ
    if _LEVELS[level] < _LEVELS.get(env.get("LOG_LEVEL", "").strip().upper(), _LEVELS["INFO"]):
        return None
    import structlog

    scopes = _names(env.get("LOG_SCOPE", ""))
    shown = _names(env["LOG_DATA"]) | _STANDARD_FIELDS if "LOG_DATA" in env else None
    conditions = _conditions(env.get("LOG_FILTER", ""))
    colors = env.get("LOG_COLORS", "").strip().lower() not in ("0", "false", "no", "off")
    secrets = list(secrets_in(config))

    def select(_logger: object, _method: str, entry: Any) -> Json:
        if (scopes and entry["logger"] not in scopes) or not all(c(entry) for c in conditions):
            raise structlog.DropEvent
        return {k: redact(v, secrets) for k, v in entry.items() if shown is None or k in shown}

    def mask(_logger: object, _method: str, line: Any) -> Any:
        return redact(line, secrets)  # catches secrets in the repr of a provider's objects

    bound = structlog.BoundLogger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%d %H:%M:%S", utc=False),
            select,
            structlog.dev.ConsoleRenderer(colors=colors),
            mask,
        ],
        context={},
    )
    write = getattr(bound, level.lower())
    return lambda scope, event, **fields: write(event, logger=scope, **fields)


def _names(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(str.strip, text.split(","))))


@lru_cache(maxsize=8)
def _conditions(text: str) -> list[Callable[[Json], bool]]:
    try:
        return [_condition(part.strip()) for part in text.split(",") if part.strip()]
    except ValueError as error:
        # Only warn, because a typo in a debugging aid must not fail requests. The cache keeps
        # the warning from repeating.
        print(f"agent_core: LOG_FILTER is ignored because {error}", file=sys.stderr)
        return []


def _condition(text: str) -> Callable[[Json], bool]:
    import jsonpath

    if not (parts := _CONDITION.fullmatch(text)):
        raise ValueError(
            f"{text!r} is not PATH:exists, PATH:nonempty, PATH:equals:VALUE or PATH:contains:TEXT."
        )
    path, bare, compared, operand = parts.groups()
    try:
        query = jsonpath.compile(path if path.startswith("$") else f"$.{path}")
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} in {text!r} is not a JSONPath: {error.args[0]}.") from None
    tests: dict[str, Callable[[Any], bool]] = {
        "exists": lambda value: True,
        "nonempty": lambda value: value not in (None, "", [], {}),
        "equals": lambda value: operand in _spellings(value),
        "contains": lambda value: operand in str(value),
    }
    test = tests[bare or compared]
    return lambda entry: any(map(test, query.findall(entry)))


def _spellings(value: object) -> tuple[str, ...]:
    """Return the ways in which Python and JSON write a value, such as `True` and `true`."""
    if value is None:
        return "None", "null"
    return (str(value), str(value).lower()) if isinstance(value, bool) else (str(value),)
