"""Finds and loads the app that a command works on."""

from pathlib import Path

from onceward.app.compile.program import Program
from onceward.app.loading import Configured, load_file
from onceward.errors import config_error
from onceward.workspace.folder import workspace
from onceward.workspace.layout import USUAL_PLACES


def located(given: Path | None) -> Path:
    """Return the app's file.

    `given` is that file, a folder to search, or None for the workspace.
    """
    given = given or workspace.entry or workspace.root
    if not given.is_dir():
        return given
    places = (given / place for place in USUAL_PLACES)
    if found := next(filter(Path.is_file, places), None):
        return found
    raise config_error(
        [f"There is no app here. Give its path, or add {' or '.join(USUAL_PLACES)}."]
    )


def load(given: Path | None) -> Program | Configured:
    """Load the app from the file that `located` finds."""
    return load_file(located(given))
