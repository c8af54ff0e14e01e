"""Finding the programs and data that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onceward"


def unavailable(reason):
    """Skip the test, except in CI, which is meant to have everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, *folders):
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def conformance_data(name):
    folder = os.environ.get("ONCEWARD_CONFORMANCE_DATA")
    if not folder:
        pytest.skip("ONCEWARD_CONFORMANCE_DATA does not name the public test data")
    return Path(folder) / name
