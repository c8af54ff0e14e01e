"""A second import path for parts of `onceward`."""

from onceward.app.guardrail import Guardrail
from onceward.definition.guardrails import Blocked

__all__ = ["Blocked", "Guardrail"]
