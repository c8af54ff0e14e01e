"""A second import path for `onceward.testing`."""

from onceward.testing import ModelRequest, ScriptedModel, call, request

__all__ = ["ModelRequest", "ScriptedModel", "call", "request"]
