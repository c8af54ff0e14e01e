"""A second import path for `onceward.platform.cli`."""

from onceward.platform.cli import main

__all__ = ["main"]
