"""A second import path for `onceward.app.custom.envelope`."""

from onceward.app.custom.envelope import AgentRequest

__all__ = ["AgentRequest"]
