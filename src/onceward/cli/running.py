"""Runs a command in a process of its own."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import typer


def run(program: Callable[[], object]) -> None:
    """Run a command. An error that the user can fix is printed as a message, not a traceback."""
    os.environ.setdefault("LOG_LEVEL", "WARNING")
    progress = logging.getLogger("agent_runtime.knowledge")
    progress.setLevel(logging.INFO)
    progress.addHandler(logging.StreamHandler())
    progress.propagate = False
    try:
        program()
    except Exception as error:
        from onceward.cli.screen import say
        from onceward.errors import OncewardError

        if not isinstance(error, OncewardError | OSError):
            raise
        say(f"Error: {error}", typer.colors.RED, err=True)
        sys.exit(1)


SETTINGS: dict[str, Any] = {
    "no_args_is_help": True,
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
