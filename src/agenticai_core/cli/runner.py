"""A second import path for `onceward.cli.runner`."""

from onceward.cli.runner import main

__all__ = ["main"]
