"""A setting or a secret that an app's code can read."""

from collections.abc import Mapping

from pydantic import Field

from agent_runtime.settings import Name
from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.builder import Adds, Builder, Sets

FROM_ENVIRONMENT = "$env."


class AppVariable(Model):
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


class AppVariableBuilder(Builder):
    set_name = Sets[str]()
    set_value = Sets[str]()
    set_is_secured = Sets[bool]()
    set_hint = Sets[str]()
    set_namespaces = Sets[list[str]]()
    set_namespace = Adds[str]("namespaces")
