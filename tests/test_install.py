"""Onceward as users get it: either distribution, installed outside the checkout."""

import json
import os
import re
import shutil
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

from onceward.config.document import Document
from tests.support.documents import pdf, word
from tests.support.life_cycle import life_cycle
from tests.support.model_server import says
from tests.support.platforms import ADMIN, Project, running_platform
from tests.support.programs import ROOT, program
from tests.support.serving import served

pytestmark = pytest.mark.heavy

SLIM = ROOT / "slim"
MAX_SLIM_BYTES = 50_000_000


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


def project_in(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def requirements_of(project):
    return {*chain(project["dependencies"], *project["optional-dependencies"].values())}


def test_the_two_distributions_agree():
    full, slim = project_in(ROOT), project_in(SLIM)
    differing = {key for key in full.keys() | slim.keys() if full.get(key) != slim.get(key)}
    assert differing == {"name", "dependencies", "optional-dependencies"}
    assert (SLIM / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()

    own = {each for each in requirements_of(slim) if each.startswith("onceward-slim[")}
    assert requirements_of(slim) - own == requirements_of(full)  # with the same bounds
    assert {*slim["dependencies"]} <= {*full["dependencies"]}
    extras = slim["optional-dependencies"]
    assert extras.keys() == full["optional-dependencies"].keys()
    assert all(Requirement(each).extras <= extras.keys() for each in own)
    for name, listed in full["optional-dependencies"].items():
        assert listed == extras[name] or {*extras[name]} - own <= {*full["dependencies"]}, name


@pytest.mark.parametrize("folder", [ROOT, SLIM], ids=["full", "slim"])
def test_every_package_that_is_imported_is_declared(folder):
    listed = requirements_of(project_in(folder))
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


def pip_install(home, *arguments):
    """Install with pip, which compiles bytecode, into an environment that has no pip itself."""
    if not home.exists():
        ok(sys.executable, "-m", "venv", "--without-pip", home)
    ok(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", *arguments)


def files_of(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    """An environment that holds `onceward-slim` and its dependencies, and nothing else."""
    pip_install(home := tmp_path_factory.mktemp("slim") / "home", SLIM)
    return home


def test_slim_holds_the_whole_package_and_nothing_else():
    build = program("uv", ROOT / ".tools/bin"), "--offline", "--quiet", "build", SLIM
    ok(*build, "--out-dir", "from_sdist")
    ok(*build, "--out-dir", "direct", "--wheel")
    from_sdist, direct = (files_of(*Path(name).glob("*.whl")) for name in ("from_sdist", "direct"))
    assert from_sdist == direct >= {*ok("git", "ls-files", "onceward", cwd=ROOT / "src").split()}
    assert {name.partition("/")[0] for name in direct} == {"onceward"}
    assert not [name for name in direct if name.endswith(".pyc")]
    assert not [path for path in SLIM.rglob("*") if path.is_symlink()]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_slim_installs_from_a_git_url(tmp_path):
    pip_install(home := tmp_path / "home", "--no-deps", f"git+{ROOT.as_uri()}#subdirectory=slim")
    code = "from onceward._base.distribution import *; print(installed_name(), installed_version())"
    assert ok(home / "bin/python", "-c", code) == f"onceward-slim {project_in(ROOT)['version']}\n"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_slim_is_small(slim):
    files = [path for path in slim.glob("lib/*/site-packages/**/*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    print(f"onceward-slim takes {size / 1e6:.1f} MB.")
    assert any(path.suffix == ".pyc" for path in files)
    assert size < MAX_SLIM_BYTES


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_slim_runs_the_readmes_program(slim, server):
    server.otherwise = says("Hello from the model.")
    source = re.search(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    talk = "with app.open_sync() as runtime: print(runtime.session('s1').chat('Hi').message)"
    Path("program.py").write_text(source + talk)
    printed = ok(slim / "bin/python", "program.py", OPENAI_BASE_URL=server.url)
    assert printed == "Hello from the model.\n"


@pytest.fixture
def try_feature(backend):
    """Returns a function that tries one feature in an environment, and gives what it printed."""
    Path("config.yml").write_text(
        f"""
tools:
  - id: get_order
    tool: {{description: Show an order.}}
    request: {{method: GET, url: "{backend.url}/orders/1"}}
    behavior: {{effect: read-only}}
"""
    )
    Path("config.json").write_text(json.dumps(Document.read("config.yml").value))
    text = "Check-in is at three."
    for name in ("guide.txt", "guide.md", "guide.html"):
        Path(name).write_text(text)
    Path("guide.pdf").write_bytes(pdf(text))
    Path("guide.docx").write_bytes(word("Guide", text, ["a"]))

    def try_feature(home, feature):
        script = "-P", ROOT / "tests/support/optional_features.py", *feature.split()
        env = {"MCP_PYTHON": sys.executable, "BACKEND": backend.url}
        return ok(home / "bin/python", *script, **env).strip()

    return try_feature


NEEDING_EXTRAS = {
    "yaml": ["config yml"],
    "encryption": ["encryption"],
    "inline": ["inline javascript", "inline python"],
    "documents": [
        *(f"{use} {kind}" for use in ("knowledge", "attach") for kind in ("pdf", "docx", "html")),
        "supported_type pdf",
    ],
    "mcp": ["mcp"],
    "server": ["router", "start"],
}


def advice_for(extra):
    return f"needs its extra: pip install 'onceward-slim[{extra}]'."


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_slim_works_without_extras_and_names_those_that_are_missing(slim, try_feature, backend):
    for feature in ("config json", "knowledge txt", "knowledge md", "attach txt", "attach md"):
        assert try_feature(slim, feature) == "works", feature
    assert backend.last.path == "/orders/1"

    others = {name: [name] for name in ("postgres", "tracing", "embeddings")}
    for extra, features in (NEEDING_EXTRAS | others).items():
        for feature in features:
            said = try_feature(slim, feature)
            when = "result" if feature.startswith("attach") else "raised"
            assert said.startswith(f"{when} CONFIG_INVALID: "), (feature, said)
            assert said.endswith(advice_for(extra)), (feature, said)

    commands = {
        ("onceward", "deploy"): "cli",
        ("python", "-m", "onceward"): "cli",
        ("onceward-platform", "serve"): "platform",
    }
    for (name, *arguments), extra in commands.items():
        done = run(slim / "bin" / name, *arguments)
        assert re.fullmatch(rf"Error: [\w ]+{re.escape(advice_for(extra))}\n", done.stderr)
        assert done.returncode == 1


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_extra_of_slim_is_enough_for_its_features(tmp_path, try_feature):
    uv, home = (program("uv", ROOT / ".tools/bin"), "--quiet"), tmp_path / "home"
    script = (home / "bin").joinpath
    ok(*uv, "build", "--wheel", "--out-dir", "dist", SLIM)
    [wheel] = Path("dist").glob("*.whl")

    def install_only(extra, *others):
        shutil.rmtree(home, ignore_errors=True)
        ok(*uv, "venv", "--python", sys.executable, home)
        ok(*uv, "pip", "install", "--compile-bytecode", "-p", home, f"{wheel}[{extra}]", *others)

    install_only("cli", "pytest")
    assert "is valid" in ok(script("onceward"), "check")
    assert run(script("onceward"), "start").stderr.endswith(f"{advice_for('server')}\n")
    assert "Set APP_API_KEY" in run(script("onceward"), "status").stderr
    Path("scenarios").mkdir()
    Path("scenarios/hello.yaml").write_text("steps:\n  - say: Hello\n")
    assert "1 passed" in ok(script("pytest"), "scenarios")

    for extra, features in NEEDING_EXTRAS.items():
        install_only(extra)
        for feature in features:
            if feature != "start":  # which would serve for ever
                assert try_feature(home, feature) == "works", feature
    with served(tmp_path, command=["start"], bin=script) as api:
        assert api.call("served", "invoke", tool="get_order")["data"] == {"ok": True}

    install_only("platform")
    with running_platform(tmp_path, bin=script) as platform:
        env = {"ONCEWARD_HOST": platform.url, "APP_API_KEY": ADMIN}
        ok(script("onceward"), "package", "-o", "orders")
        said = ok(script("onceward"), "deploy", "-f", "bin/orders/application.kar", **env)
    assert "draft is running" in said
