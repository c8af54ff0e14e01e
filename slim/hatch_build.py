"""Adds the `onceward` package to a build of `onceward-slim`.

In a checkout the package is in `../src`. A source distribution carries its own copy in `src`.
A symbolic link would do the same job, but Git on Windows checks links out as text files.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludePackage(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_unpacked_sdist = (root / "PKG-INFO").exists()
        package = (root if is_unpacked_sdist else root.parent) / "src" / "onceward"
        destination = "src/onceward" if self.target_name == "sdist" else "onceward"
        build_data["force_include"][str(package)] = destination
