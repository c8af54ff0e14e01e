"""Where things are in an app's folder. Every pytest run imports this, so it imports little."""

from pathlib import Path

USUAL_PLACES = ("config.yml", "src/app.py", "app.py")


def app_folder(scenario: Path) -> Path | None:
    return next((each.parent for each in scenario.parents if each.name == "scenarios"), None)
