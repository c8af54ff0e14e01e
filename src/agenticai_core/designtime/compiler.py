"""A second import path for `onceward.app.compile.program`."""

from onceward.app.compile.program import Program

__all__ = ["Program"]
