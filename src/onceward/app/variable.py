"""A setting or a secret that an app's code can read."""

from collections.abc import Mapping

from pydantic import Field

from onceward.app.base import AppModel
from onceward.definition.settings import Name

FROM_ENVIRONMENT = "$env."


class AppVariable(AppModel):
    name: Name
    value: str = Field(repr=False)
    """The value itself, or `$env.NAME` to read it when the runtime starts."""
    is_secured: bool = False
    hint: str | None = None
    namespaces: list[str] = Field(default=[])
    """With none, every tool sees it."""


def reference_in(value: str) -> str | None:
    """`NAME` for `$env.NAME`."""
    return value.removeprefix(FROM_ENVIRONMENT) if value.startswith(FROM_ENVIRONMENT) else None


def resolved(value: str, env: Mapping[str, str]) -> str | None:
    """A value, or the variable that it refers to if that is set."""
    return env.get(name) if (name := reference_in(value)) else value
