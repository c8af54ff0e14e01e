"""The folder that a command runs in: its `.env` files, and what is remembered between commands."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path

import orjson

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.errors import config_error

TEMPLATE = Path(__file__).with_name("template")
_DOTTED = ("env", "gitignore", "lib/gitkeep")
"""Names that start with a dot in a workspace. The template omits it, or packaging drops them."""


@dataclass
class Workspace:
    """An app's folder, with the state that commands keep in `.onceward/workspace.json`."""

    root: Path = Path()
    entry: Path | None = None
    """The app's file, if `run.py` has named it."""

    @property
    def env_files(self) -> dict[str, Path]:
        """The files in the `.env` folder by name, or `.env` itself if it is a file."""
        if (place := self.root / ".env").is_file():
            return {".env": place}
        return {path.name: path for path in sorted(place.glob("*")) if path.is_file()}

    def select(self, name: str) -> None:
        """Make later commands read their variables from `.env/<name>`.

        A copy is left in `.env/default`, for programs that load that file themselves.
        """
        if name not in self.env_files:
            raise config_error([unknown_name("file in .env", name, self.env_files)])
        if name not in (".env", "default"):
            self._copy_to_default(self.env_files[name])
        self.remember(env=name)

    def _copy_to_default(self, source: Path) -> None:
        """Replace `.env/default`. If that was written or edited by hand, it is renamed first."""
        default = source.with_name("default")
        if default.exists() and _hash(default) not in (self.remembered.get("copy"), _hash(source)):
            names = (default.with_name(f"default.{number}") for number in count(1))
            default.rename(next(path for path in names if not path.exists()))
        shutil.copy(source, default)
        self.remember(copy=_hash(default))

    def load_env(self) -> None:
        """Add the selected file's variables to `os.environ`, except those that are already set."""
        files = self.env_files
        names = self.remembered.get("env", "local"), ".env", "default"
        if path := next((files[name] for name in names if name in files), None):
            for name, value in variables_in(path).items():
                # As UTF-8, which an ASCII locale would otherwise refuse to encode.
                os.environ.setdefault(name, os.fsdecode(value.encode()))

    @property
    def remembered(self) -> Json:
        """The values that earlier commands stored with `remember`."""
        with suppress(FileNotFoundError, orjson.JSONDecodeError):
            return dict(orjson.loads(self._state_file.read_bytes()))
        return {}

    def remember(self, **facts: str) -> None:
        """Store values for later commands, such as the id of the deployed app."""
        self._state_file.parent.mkdir(exist_ok=True)
        self._state_file.write_bytes(orjson.dumps(self.remembered | facts))

    @property
    def _state_file(self) -> Path:
        return self.root / ".onceward" / "workspace.json"


workspace = Workspace()


def _hash(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()


def variables_in(path: Path) -> dict[str, str]:
    """Return the variables in a `.env` file. References such as `${NAME}` are not expanded."""
    from dotenv import dotenv_values

    try:
        with path.open(encoding="utf-8-sig") as file:
            values = dotenv_values(stream=file, interpolate=False)
    except UnicodeDecodeError:
        raise config_error([f"{path}: Save the file as UTF-8."]) from None
    except OSError as error:
        raise config_error([f"{path}: {error.strerror}."]) from None
    if any("\0" in f"{name}{value}" for name, value in values.items()):
        raise config_error([f"{path}: Save the file as UTF-8."])
    return {name: value for name, value in values.items() if value is not None}


def create(folder: Path) -> None:
    """Create a workspace from the template, with an app that is named after `folder`.

    Raises an OncewardError if the folder holds visible files, or a hidden file would be replaced.
    """
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise config_error([f"{folder} is not empty."])
    hidden = {name: (folder / name).with_name(f".{Path(name).name}") for name in _DOTTED}
    for path in (path for path in hidden.values() if path.exists()):
        raise config_error([f"{path} already exists."])
    shutil.copytree(
        TEMPLATE, folder, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
    for name, path in hidden.items():
        (folder / name).rename(path)
    app, name = folder / "src/app.py", orjson.dumps(folder.resolve().name).decode()
    app.write_text(app.read_text("utf-8").replace('"My App"', name), "utf-8")
