"""Where things are in an app's folder. Every pytest run imports this, so it imports little."""

from pathlib import Path

USUAL_PLACES = ("config.yml", "src/app.py", "app.py")


def root_of(entry: Path) -> Path:
    folder = entry.resolve().parent
    return folder.parent if folder.name == "src" else folder


def app_folder(scenario: Path) -> Path | None:
    return next((each.parent for each in scenario.parents if each.name == "scenarios"), None)
