"""Finding the app that a command is about."""

import importlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from agent_runtime.config.document import Document
from agent_runtime.config.loader import definition_of
from agent_runtime.definition import Definition, EffectClass
from agent_runtime.errors import config_error
from agent_runtime.options import RuntimeOptions
from agent_runtime.policies.budgets import FRAMING_TOKENS
from agent_runtime.settings import Budget
from agenticai_core.cli.workspace import workspace
from agenticai_core.designtime.compiler import Program
from agenticai_core.designtime.models import App
from agenticai_core.designtime.models.app import started
from agenticai_core.designtime.models.app_variable import reference_in, resolved
from agenticai_core.designtime.team import plans
from agenticai_core.places import USUAL_PLACES, root_of


@dataclass(frozen=True)
class Configured:
    """An app that is a `config.yml`."""

    document: Document

    def compiled(self, options: RuntimeOptions) -> Definition:
        return definition_of(self.document, options)


def located(given: Path | None) -> Path:
    given = given or workspace.entry or workspace.root
    if not given.is_dir():
        return given
    places = (given / place for place in USUAL_PLACES)
    if found := next(filter(Path.is_file, places), None):
        return found
    raise config_error([f"There is no app here. Name one, or add {' or '.join(USUAL_PLACES)}."])


def load(given: Path | None) -> Program | Configured:
    path = located(given)
    return _imported(path) if path.suffix == ".py" else Configured(Document.read(path))


def _imported(path: Path) -> Program:
    """The file has `create_app()` or `app`, and may have `orchestrator_cls` and `custom_agents`.

    Or it has `start(host, port)`, which calls `app.start`.
    """
    path = path.resolve(strict=True)
    root = root_of(path)
    sys.path[:0] = dict.fromkeys(map(str, (root, path.parent)))
    module = importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    if callable(start := getattr(module, "start", None)):
        programs: list[Program] = []
        asking = started.set(programs)
        try:
            start(host="127.0.0.1", port=8080)
        finally:
            started.reset(asking)
        if programs:
            return replace(programs[0], root=root)
    app = module.create_app() if hasattr(module, "create_app") else getattr(module, "app", None)
    if not isinstance(app, App):
        raise config_error([f"{path.name} must define create_app() or app, to give an App."])
    found = vars(module)
    return Program(app, found.get("orchestrator_cls"), found.get("custom_agents", ()), root)


def advice(program: Program | Configured, definition: Definition) -> Iterator[str]:
    """What is allowed, but may not be meant."""
    for agent in definition.agents.values():
        if not (agent.model or agent.respond):
            yield f"{agent.name} has no model, so a runtime must be given one before it can chat."
    for name, tool in definition.tools.items():
        if tool.effect is EffectClass.UNDECLARED:
            yield f"{name} does not declare its effect, so it runs without approval."
    least = FRAMING_TOKENS + definition.budgets.default_max_tokens
    for period, budget in definition.budgets:
        if isinstance(budget, Budget) and budget.tokens and budget.tokens < least:
            yield f"{period}.tokens may fit no call: one reserves {least:,} and its input."
    if isinstance(program, Program):
        yield from _about_app(program.app)


def _about_app(app: App) -> Iterator[str]:
    for variable in app.app_variables:
        if variable.is_secured and not reference_in(variable.value):
            yield f"{variable.name} is a secret in the code. A platform reads it from .env."
        if resolved(variable.value, os.environ) is None:
            yield f"The variable {variable.name} refers to {variable.value}, which is not set."
    for agent in app.agents:
        if agent.agent_config and agent.agent_config.executor_prompt and not plans(agent):
            yield f"{agent.name} writes no plan, so its executor_prompt is not used."
