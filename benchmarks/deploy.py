"""Seconds from the start of `deploy` to an app's first answer, for the workspace of `init`."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.platforms import Project, running_platform

TRIALS = 5


def trial(folder, sandbox):
    """On a platform that has never run an app."""
    with running_platform(folder, "--sandbox", sandbox) as platform:
        project = Project(folder / "app", platform)
        project.archive()
        began = time.perf_counter()
        app = project.ok("deploy -f bin/app/application.kar --json")["appId"]
        result = platform.environment(app).call("s", "chat", message="Hello")
        assert result["status"] == "completed", result
        return time.perf_counter() - began


if __name__ == "__main__":
    has_gvisor = bool(shutil.which("runsc")) and os.geteuid() == 0
    for sandbox in ["process"] + ["gvisor"] * has_gvisor:
        with tempfile.TemporaryDirectory() as folder:
            times = [trial(Path(folder, str(number)), sandbox) for number in range(TRIALS)]
        median, slowest = statistics.median(times), max(times)
        print(f"Deploy to first answer, {sandbox}: median {median:.1f} s, slowest {slowest:.1f} s")
