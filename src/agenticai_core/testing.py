"""For tests of an app: a scripted model, and a request in which to call a tool directly."""

from agent_runtime.testing import ModelRequest, ScriptedModel, call, request

__all__ = ["ModelRequest", "ScriptedModel", "call", "request"]
