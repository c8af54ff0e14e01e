"""Where things are in an app's folder.

Every pytest run imports this module through the plugin, so keep its imports light.
"""

from pathlib import Path

USUAL_PLACES = ("config.yml", "src/app.py", "app.py")
"""The files in which an app is looked for, in order."""


def app_folder(scenario: Path) -> Path | None:
    """Return the parent of the nearest `scenarios` folder above a file, if there is any."""
    return next((each.parent for each in scenario.parents if each.name == "scenarios"), None)
