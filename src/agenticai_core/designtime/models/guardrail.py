"""A second import path for `onceward`'s `Guardrail` and `Blocked`."""

from onceward.app.guardrail import Guardrail
from onceward.definition.guardrails import Blocked

__all__ = ["Blocked", "Guardrail"]
