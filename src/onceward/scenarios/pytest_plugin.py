"""pytest collects each YAML file under a `scenarios` folder, and runs it as `test --local` does."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from onceward.workspace.layout import USUAL_PLACES, app_folder


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    root = app_folder(file_path)
    # Other tools keep scenarios too, so there must be an app beside them.
    is_ours = root and any((root / name).exists() for name in USUAL_PLACES)
    if is_ours and file_path.suffix in (".yaml", ".yml"):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioItem.from_parent(self, name=self.path.stem)


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        """In a process of its own, since two apps' modules and tools may share names."""
        root = app_folder(self.path)
        command = [sys.executable, "-m", "onceward", "test", "--local", str(self.path)]
        done = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)

    def reportinfo(self) -> tuple[Path, Any, str]:
        return self.path, 0, f"scenario {self.name}"
