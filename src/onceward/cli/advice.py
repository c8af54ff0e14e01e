"""The notes of `onceward check`, about settings that are valid but probably not intended."""

import os
from collections.abc import Iterator

from onceward.app.app_fields import AppFields
from onceward.app.compile.program import Program
from onceward.app.loading import Configured
from onceward.app.variable import reference_in, resolved
from onceward.definition.settings import Budget
from onceward.definition.specs import Definition, EffectClass
from onceward.policies.budgets import FRAMING_TOKENS


def advice(program: Program | Configured, definition: Definition) -> Iterator[str]:
    """Yield one sentence for each setting that is valid but probably not intended."""
    for agent in definition.agents.values():
        if not (agent.model or agent.respond):
            yield f"{agent.name} has no model, so a runtime must be given one before it can chat."
    for name, tool in definition.tools.items():
        if tool.effect is EffectClass.UNDECLARED:
            yield f"{name} does not declare its effect, so it runs without approval."
    yield from definition.ignored_options
    least = FRAMING_TOKENS + definition.budgets.default_max_tokens
    for period, budget in definition.budgets:
        if isinstance(budget, Budget) and budget.tokens and budget.tokens < least:
            yield f"{period}.tokens may fit no call: one reserves {least:,} and its input."
    if isinstance(program, Program):
        yield from _about_app(program.app)


def _about_app(app: AppFields) -> Iterator[str]:
    for variable in app.app_variables:
        if variable.is_secured and not reference_in(variable.value):
            yield f"{variable.name} is a secret in the code. A platform reads it from .env."
        if resolved(variable.value, os.environ) is None:
            yield f"The variable {variable.name} refers to {variable.value}, which is not set."
