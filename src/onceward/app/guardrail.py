"""Guardrails: checks on users' messages, on tools' calls and results, and on answers."""

import inspect
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Self, get_args

from pydantic import Discriminator, Field, Tag, field_serializer, model_validator

from onceward._base.threads import call_hook
from onceward.app.base import AppModel
from onceward.definition.built_in_guardrails import BuiltInGuardrail
from onceward.definition.declaration import IN_CODE, Hook
from onceward.definition.guardrails import Check, Stage
from onceward.tools.context import Context
from onceward.tools.signature import Signature


class Guardrail(AppModel):
    """Your own checks on a conversation. Give at least one of the functions.

    Each function may be sync or async, and may have a `Context` parameter besides. It returns None
    to let the value pass, returns a replacement for the text or the arguments, or raises `Blocked`.
    Any other exception also blocks the value.
    """

    on_message: Hook | None = None
    """Called with the text of the user's message."""
    on_tool_call: Hook | None = None
    """Called with the name and the arguments of a tool that a model wants to call."""
    on_tool_result: Hook | None = Field(default=None, exclude_if=lambda hook: hook is None)
    """Called with a tool's name and the text of its result or error, before an agent reads that."""
    on_answer: Hook | None = None
    """Called with the text that the user is about to be shown."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not self.hooks:
            raise ValueError("give on_message, on_tool_call, on_tool_result or on_answer")
        return self

    @field_serializer(
        "on_message", "on_tool_call", "on_tool_result", "on_answer", when_used="json-unless-none"
    )
    def _without_code(self, _: Any) -> str:
        return IN_CODE

    @property
    def hooks(self) -> dict[Stage, Hook]:
        """The functions that were given, by stage."""
        return {stage: hook for stage in get_args(Stage) if (hook := getattr(self, f"on_{stage}"))}

    @property
    def checks(self) -> list[Check]:
        """The functions as checks that the runtime can run.

        Raises:
            ValueError: The guardrail was loaded from JSON, which holds no code.
        """
        if IN_CODE in self.hooks.values():
            raise ValueError(
                "A guardrail's functions cannot be loaded from JSON. Load the app from its code."
            )
        return [
            Check(stage, partial(_run, hook, _context_position(hook)))
            for stage, hook in self.hooks.items()
        ]


def _kind(given: Any) -> str | None:
    if isinstance(given, dict):
        return "built-in" if "use" in given else "own"
    if isinstance(given, BuiltInGuardrail):
        return "built-in"
    return "own" if isinstance(given, Guardrail) else None


AnyGuardrail = Annotated[
    Annotated[BuiltInGuardrail, Tag("built-in")] | Annotated[Guardrail, Tag("own")],
    Discriminator(
        _kind,
        custom_error_type="guardrail",
        custom_error_message='Write Guardrail(on_message=function), or {"use": ...}',
    ),
]


def _context_position(hook: Any) -> int | None:
    """Return the position of the function's `Context` parameter, if it has one."""
    with suppress(ValueError, TypeError):  # no signature, or annotations that cannot be resolved
        if names := Signature(hook).context_names:
            return list(inspect.signature(hook).parameters).index(names[0])
    return None


def _run(hook: Any, context_position: int | None, given: Any) -> Awaitable[Any]:
    arguments: list[Any] = [given] if isinstance(given, str) else list(given.values())
    if context_position is not None:
        arguments.insert(context_position, Context.current())
    return call_hook(hook, *arguments)
