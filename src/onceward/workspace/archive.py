"""The `.kar` archive format. Nothing in an archive is trusted until this module has checked it."""

import io
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import ValidationError

from onceward._base.json_values import Json
from onceward.app.app_fields import CONFIG_FILE
from onceward.app.base import AppModel
from onceward.config.document import MAX_BYTES, Document
from onceward.definition.specs import TextEvent
from onceward.errors import OncewardError, config_error

FORMAT = 1
MANIFEST = "onceward.manifest.json"
MAX_PACKED, MAX_UNPACKED, MAX_FILES = 50 * 2**20, 500 * 2**20, 10_000
_BROKEN = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError)


class Manifest(AppModel):
    """What a platform must know about an archive besides the app's configuration."""

    format: int = FORMAT
    kind: Literal["python", "config"]
    entry: str
    """The path, within the archive, of the file that defines the app."""
    name: str
    """The app's `id`, or its name if it has no id."""
    orchestrator: str | None = None
    """The name of the custom orchestrator, if the app has one."""
    worker_text: TextEvent | None = None
    """The event by which that orchestrator lets its workers' words stream, if any."""
    custom_agents: tuple[str, ...] = ()
    """The names of the agents that are implemented in Python."""
    variables: tuple[str, ...] = ()
    """The names of the environment variables that the app refers to."""
    defaults: tuple[str, ...] = ()
    """The names of the app's variables whose values are written in it. A deployment can override
    these."""


class Archive:
    """A checked `.kar` file in memory, with its `manifest` and the app's `config`."""

    manifest: Manifest

    def __init__(self, data: bytes) -> None:
        """Check `data`, and raise an OncewardError if it is not a valid and safe archive."""
        if len(data) > MAX_PACKED:
            raise _refused(f"it is larger than {MAX_PACKED >> 20} MB")
        self.data = data
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
            _check(self._zip.infolist())
            if damaged := self._zip.testzip():
                raise _refused(f"{damaged} is damaged")
        except _BROKEN as error:
            raise _refused(f"it cannot be read as a ZIP file: {error}") from None
        written = self.json(MANIFEST)
        if written.get("format") != FORMAT:
            raise _refused(
                f"it has format {written.get('format')}, and this release reads {FORMAT}"
            )
        try:
            self.manifest = Manifest.from_dict(written)
        except ValidationError as error:
            raise _refused(f"its manifest is wrong: {error.errors()[0]['msg']}") from None
        if self.manifest.entry not in self.names:
            raise _refused(f"it lacks {self.manifest.entry}")
        self.config = self.json(CONFIG_FILE)

    @property
    def names(self) -> list[str]:
        return self._zip.namelist()

    def read(self, name: str) -> bytes:
        return self._zip.read(name)

    def json(self, name: str) -> Json:
        """Return the JSON object in the file `name`, or raise an OncewardError."""
        if name not in self.names:
            raise _refused(f"it lacks {name}")
        with self._zip.open(name) as file:
            value = Document(name, file.read(MAX_BYTES + 1)).value
        if not isinstance(value, dict):
            raise _refused(f"{name} is not a JSON object")
        return value


def packed(files: Mapping[str, bytes | Path]) -> bytes:
    """Return a ZIP file of `files`. The same files always give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            data = content.read_bytes() if isinstance(content, Path) else content
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _check(entries: list[zipfile.ZipInfo]) -> None:
    """Refuse entries that are unsafe to unpack, or that exceed the limits."""
    if len(entries) > MAX_FILES:
        raise _refused(f"it has more than {MAX_FILES:,} files")
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED:
        raise _refused(f"it unpacks to more than {MAX_UNPACKED >> 20} MB")
    seen: set[PurePosixPath] = set()
    for entry in entries:
        name = entry.orig_filename
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or name[1:2] == ":" or {"\\", "\0"} & {*name}:
            raise _refused(f"the path {name!r} leads outside it")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise _refused(f"{name!r} is a link, or another special file")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _refused(f"{name!r} is compressed by another method than deflate")
        if path in seen:
            raise _refused(f"it has {name!r} twice")
        seen.add(path)


def _refused(reason: str) -> OncewardError:
    return config_error([f"The archive is refused: {reason}."])
