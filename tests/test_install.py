"""Onceward as users get it: installed outside the checkout, with none of its extras."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.life_cycle import life_cycle
from tests.support.platforms import Project, running_platform
from tests.support.programs import ROOT, program
from tests.support.serving import served


def run(*command, typed="", cwd=None, **env):
    options = {"capture_output": True, "text": True, "env": os.environ | env, "cwd": cwd}
    return subprocess.run(command, input=typed, check=False, **options)


def ok(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_a_wheel(home):
    """With the locked dependencies, which uv has in its cache."""
    uv = program("uv", ROOT / ".tools/bin"), "--offline", "--quiet"
    ok(*uv, "build", "--out-dir", "dist", ROOT)  # by way of the source distribution
    [wheel] = Path("dist").glob("*.whl")
    tracked = ok("git", "ls-files", cwd=ROOT / "src").splitlines()
    assert {*tracked} <= {*zipfile.ZipFile(wheel).namelist()}

    only = "--frozen", "--no-dev", "--no-install-project", "--python", sys.executable
    ok(*uv, "sync", "--project", ROOT, *only, UV_PROJECT_ENVIRONMENT=str(home))
    ok(*uv, "pip", "install", "--compile-bytecode", "--python", home, wheel)


def from_a_git_url(home):
    """The last commit, with whatever versions pip chooses today."""
    ok(sys.executable, "-m", "venv", home)
    ok(home / "bin/pip", "install", "--disable-pip-version-check", f"git+{ROOT.as_uri()}")


def at_the_lowest_versions(home, extras=""):
    uv = program("uv", ROOT / ".tools/bin"), "--quiet"
    ok(*uv, "venv", "--python", sys.executable, home)
    ok(*uv, "build", "--wheel", "--out-dir", "dist", ROOT)
    install = *uv, "pip", "install", "--compile-bytecode", "--python", home
    declared = "-r", ROOT / "pyproject.toml", *(f"--extra={name}" for name in extras.split())
    ok(*install, "--resolution", "lowest-direct", *declared)
    ok(*install, "--no-deps", *Path("dist").glob("*.whl"))


def on_the_newest_python(home):
    ok(program("micromamba"), "create", "-y", "-q", "-p", home, "-c", "conda-forge", "python")
    uv = program("uv", ROOT / ".tools/bin"), "--quiet"
    ok(*uv, "pip", "install", "--compile-bytecode", "--python", home / "bin/python", ROOT)


SLOW_INSTALLS = from_a_git_url, at_the_lowest_versions, on_the_newest_python


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "install",
    [from_a_wheel, *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW_INSTALLS)],
)
def test_an_installation_does_all_that_a_checkout_does(tmp_path, install):
    install(home := tmp_path / "home")
    script = (home / "bin").joinpath
    assert str(home) in ok(script("python"), "-c", "import agent_core; print(agent_core)")

    said = ok(script("onceward"), "demo", typed="Send money\n50\n2\ny\nbalance\n")
    assert "checking: $2,450.00" in said
    refusal = run(script("onceward"), "init", "cards").stderr
    refusal += run(
        script("onceward"), "chat", "cards", ONCEWARD_DATABASE_URL="postgresql://127.0.0.1/x"
    ).stderr
    assert refusal == "Error: PostgreSQL needs its extra: pip install 'onceward[postgres]'.\n"

    with served(tmp_path / "cards", command=["start"], bin=script) as api:
        files = re.findall(r"console/[\w./]+", api.get("/").text)
        assert {api.get(f"/{file}").status_code for file in files} == {200}
        assert api.call("s", "invoke", tool="add", arguments={"a": 2, "b": 3})["tool"] == "add"

    tools = ok(script("python"), ROOT / "tests/support/every_tool.py").splitlines()
    assert tools == ["42", "42", "Booked noon.", "Check-in is at three."]

    with running_platform(tmp_path, bin=script) as platform:
        project = Project("cards", platform, script("python"))
        said = life_cycle(project, ("src/tools/greet.py", "says", "reads"))
    assert ["card number 2 reads" in each for each in said] == [False, True, False]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_extras_work_at_their_lowest_versions(tmp_path):
    at_the_lowest_versions(home := tmp_path / "home", "postgres tracing bedrock vertex")
    needs = "pytest", "pytest-asyncio", "pytest-timeout", "hypothesis"
    ok(program("uv", ROOT / ".tools/bin"), "pip", "install", "-q", "--python", home, *needs)
    tests = "runtime/test_sessions.py", "app/test_tracing.py"
    tests += "runtime/test_network.py", "promise/test_false_failure.py"
    ok(home / "bin/pytest", "-q", "-Wignore", *(f"tests/{name}" for name in tests), cwd=ROOT)


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = chain(project["dependencies"], *project["optional-dependencies"].values())
    declared = {canonicalize_name(Requirement(each).name) for each in listed}
    # pytest loads its own plugin, and pydantic-monty ships its module in a second package.
    declared |= {"pytest", "pydantic-monty-client"}
    own = {"src", *(folder.name for folder in (ROOT / "src").iterdir()), *sys.stdlib_module_names}
    sources = "\n".join(file.read_text() for file in ROOT.glob("src/**/*.py"))
    imported = re.findall(
        r"^\s*(?:from (\w+)[\w.]* import|import (\w+)(?:[.\w]*| as \w+)$)", sources, re.M
    )
    providers = packages_distributions()
    for module in {a or b for a, b in imported} - own:
        assert declared & {*map(canonicalize_name, providers[module])}, module


def test_help_imports_no_server():
    done = run(sys.executable, "-X", "importtime", "-m", "agenticai_core", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("Usage" in done.stdout, "typer" in imported) == (True, True)
    assert imported.isdisjoint({"onceward.runtime", "aiohttp", "fastapi", "mcp", "uvicorn"})
