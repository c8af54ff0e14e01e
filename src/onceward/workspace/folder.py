"""The folder that a command is run in: its `.env` files, and what it remembers of a platform."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.errors import config_error

TEMPLATE = Path(__file__).with_name("template")
_DOTTED = ("env", "gitignore", "lib/gitkeep")
"""Hidden in a workspace, but not in the template, where packaging tools would drop them."""


@dataclass
class Workspace:
    root: Path = Path()
    entry: Path | None = None
    """The app, if `run.py` has named it."""

    @property
    def env_files(self) -> dict[str, Path]:
        if (place := self.root / ".env").is_file():
            return {".env": place}
        return {path.name: path for path in sorted(place.glob("*")) if path.is_file()}

    def select(self, name: str) -> None:
        if name not in self.env_files:
            raise config_error([unknown_name("file in .env", name, self.env_files)])
        self.remember(env=name)

    def load_env(self) -> None:
        """Add the selected file's variables to the real ones, which win."""
        files = self.env_files
        if path := files.get(self.remembered.get("env", "local")) or files.get(".env"):
            for name, value in variables_in(path).items():
                os.environ.setdefault(name, value)

    @property
    def remembered(self) -> Json:
        with suppress(FileNotFoundError, orjson.JSONDecodeError):
            return dict(orjson.loads(self._notes.read_bytes()))
        return {}

    def remember(self, **facts: str) -> None:
        self._notes.parent.mkdir(exist_ok=True)
        self._notes.write_bytes(orjson.dumps(self.remembered | facts))

    @property
    def _notes(self) -> Path:
        return self.root / ".onceward" / "workspace.json"


workspace = Workspace()


def variables_in(path: Path) -> dict[str, str]:
    """Values are taken as they are written: nothing in them is expanded."""
    from dotenv import dotenv_values

    try:
        with path.open(encoding="utf-8-sig") as file:
            values = dotenv_values(stream=file, interpolate=False)
    except UnicodeDecodeError:
        raise config_error([f"{path}: Save the file as UTF-8."]) from None
    if any("\0" in f"{name}{value}" for name, value in values.items()):
        raise config_error([f"{path}: Save the file as UTF-8."])
    return {name: value for name, value in values.items() if value is not None}


def create(folder: Path) -> None:
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise config_error([f"{folder} is not empty."])
    hidden = {name: (folder / name).with_name(f".{Path(name).name}") for name in _DOTTED}
    for path in (path for path in hidden.values() if path.exists()):
        raise config_error([f"{path} is there already."])
    shutil.copytree(
        TEMPLATE, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    for name, path in hidden.items():
        (folder / name).rename(path)
    app, name = folder / "src/app.py", orjson.dumps(folder.resolve().name).decode()
    app.write_text(app.read_text("utf-8").replace('"My App"', name), "utf-8")
