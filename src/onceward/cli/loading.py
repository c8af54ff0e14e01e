"""Loads an app for a command, and chooses the model to run it with."""

import os
from pathlib import Path

from onceward.agents import offline
from onceward.agents.default_model import chosen_model
from onceward.agents.providers import uses_language_model
from onceward.cli.screen import aside
from onceward.definition.specs import Definition, Model
from onceward.workspace.apps import load


def with_model(
    app: Path | None, provider: str | None, name: str | None
) -> tuple[Definition, Model | None]:
    """Load an app, and return its definition and the model to run it with.

    The model is None if the app has its own, and neither `provider` nor `name` overrides it.
    """
    chosen, notice = chosen_model(provider, name, os.environ)
    is_overridden = bool(provider or name)
    definition = load(app).compiled({"model": chosen} if is_overridden else {})
    models = (agent.model for agent in definition.agents.values())
    own = None if is_overridden else next(filter(None, models), None)
    if own is None or not uses_language_model(own):
        aside(offline.NOTICE if own else notice)
    return definition, None if own else chosen
