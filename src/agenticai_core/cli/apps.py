"""Finding the app that a command is about."""

from collections.abc import Iterator
from pathlib import Path

from agent_runtime.config.document import Document
from agent_runtime.config.loader import definition_of
from agent_runtime.definition import Definition, EffectClass
from agent_runtime.options import RuntimeOptions


def definition_at(path: Path, options: RuntimeOptions) -> Definition:
    return definition_of(Document.read(path), options)


def advice(definition: Definition) -> Iterator[str]:
    """What is allowed, but may not be meant."""
    if definition.agent.model is None:
        yield "No model is configured, so a runtime needs one to be given before it can chat."
    for name, tool in definition.tools.items():
        if tool.effect is EffectClass.UNDECLARED:
            yield f"{name} does not declare its effect, so it runs without approval."
