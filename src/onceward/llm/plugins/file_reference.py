"""A feature that completes `@path` references to the files under one folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onceward._base.json_values import Json
from onceward.llm.errors import ConfigError

MAX_COMPLETIONS = 50
MAX_FILE_BYTES = 1024 * 1024

_REFERENCE = re.compile(r"(?<!\S)@([^@\n\0]{0,1000})\Z")


class FileReferenceFeature:
    """A feature that completes `@path` as the user types, and inserts the chosen file's text.

    Paths are relative to `config["file_reference_root"]`, and nothing is completed without that
    key. Hidden files and paths that lead outside the folder, also through links, are never offered
    or read.
    """

    name = "file_reference"
    version = "1.0.0"

    def get_config_schema(self) -> Json:
        return {"file_reference_root": {"type": "string"}}

    def get_ui_elements(self, config: Mapping[str, Any]) -> list[Json]:
        return [{"type": "text", "key": "file_reference_root", "label": "Folder for @ references"}]

    def get_completions(self, config: Mapping[str, Any], text: str) -> list[Json]:
        """Return up to 50 files and folders that complete an `@path` at the end of `text`.

        Each completion has a `replacement`, its `start` position in `text`, and a `display` label.
        """
        if not (typed := _REFERENCE.search(text)):
            return []
        parent, slash, prefix = typed[1].rpartition("/")
        folder = _under_root(config, parent + slash)
        try:
            entries = sorted(folder.iterdir()) if folder else []
        except OSError:
            return []
        paths = [
            f"{parent}{slash}{entry.name}{'/' if entry.is_dir() else ''}"
            for entry in entries
            if entry.name.casefold().startswith(prefix.casefold())
            and _under_root(config, parent + slash + entry.name)
        ]
        return [
            {"replacement": f"@{path}", "start": typed.start(), "display": path}
            for path in paths[:MAX_COMPLETIONS]
        ]

    def apply_completion(self, config: Mapping[str, Any], text: str, completion: Json) -> str:
        """Return the accepted reference, followed by the file's text in a code fence.

        If the completion does not name a permitted file, return an empty string.

        Raises:
            ConfigError: The file is larger than 1 MB.
        """
        reference: str = completion.get("replacement", "")
        path = _under_root(config, reference[1:]) if reference.startswith("@") else None
        if not path or not path.is_file():
            return ""
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(f"{reference[1:]} is larger than {MAX_FILE_BYTES // 2**20} MB.")
        content = path.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", content)))
        return f"{reference}\n{fence}\n{content}\n{fence}\n"


def _under_root(config: Mapping[str, Any], relative: str) -> Path | None:
    """Resolve a path, or return None if it leaves the root or is hidden, like `.env`."""
    if not config.get("file_reference_root"):
        return None
    root = Path(config["file_reference_root"]).expanduser().resolve()
    path = (root / relative).resolve()
    if path.is_relative_to(root) and not any(p[0] == "." for p in path.relative_to(root).parts):
        return path
    return None
