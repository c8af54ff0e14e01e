"""A second import path for `onceward.app.custom.agent`."""

from onceward.app.custom.agent import AbstractAgent

__all__ = ["AbstractAgent"]
