"""A pytest plugin that runs each YAML file under `scenarios/` as `onceward test --local` does."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from onceward.workspace.layout import USUAL_PLACES, app_folder


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    root = app_folder(file_path)
    # Other tools also use folders named `scenarios`, so collect only those next to an app.
    has_app = root and any((root / name).exists() for name in USUAL_PLACES)
    if has_app and file_path.suffix in (".yaml", ".yml"):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    """A scenario's file, which is collected as a single test."""

    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioItem.from_parent(self, name=self.path.stem)


class ScenarioItem(pytest.Item):
    """The test that runs one scenario."""

    def runtest(self) -> None:
        """Run the scenario in a new process, since two apps may share module and tool names."""
        root = app_folder(self.path)
        command = [sys.executable, "-m", "onceward", "test", "--local", str(self.path)]
        done = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)

    def reportinfo(self) -> tuple[Path, Any, str]:
        return self.path, 0, f"scenario {self.name}"
