"""An app's variables, and their references to environment variables."""

from collections.abc import Mapping

from pydantic import Field

from onceward.app.base import AppModel
from onceward.definition.settings import Name

FROM_ENVIRONMENT = "$env."


class AppVariable(AppModel):
    """A setting or a secret that an app's code can read."""

    name: Name
    """The name under which code reads the variable."""
    value: str = Field(repr=False)
    """The value itself, or `$env.NAME` to read an environment variable when the runtime starts."""
    is_secured: bool = False
    """Whether the value is a secret, which is masked in results, errors, logs and traces."""
    hint: str | None = None
    """A note for whoever sets the value."""
    namespaces: list[str] = Field(default=[])
    """The namespaces that the variable belongs to. With none, every tool sees the variable."""


def reference_in(value: str) -> str | None:
    """Return `NAME` if the value is `$env.NAME`, or else None."""
    return value.removeprefix(FROM_ENVIRONMENT) if value.startswith(FROM_ENVIRONMENT) else None


def resolved(value: str, env: Mapping[str, str]) -> str | None:
    """Return a literal value as it is, or look up a `$env.NAME` in `env`, giving None if unset."""
    return env.get(name) if (name := reference_in(value)) else value
