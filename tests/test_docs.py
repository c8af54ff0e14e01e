"""The examples in the README and the docs do what they say."""

import os
import re
import subprocess
import sys

import pytest

from benchmarks import real_model
from onceward import ErrorCode, Ledger
from onceward.gateway.config import from_file
from onceward.server.metrics import Metrics
from onceward.testing import ScriptedModel, call
from scripts import reference
from tests.support.model_server import says
from tests.support.programs import ROOT

PAGES = {
    str(page.relative_to(ROOT)).removeprefix("docs/"): page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
# The tutorial's examples are whole files, which tests/console/test_tutorial.py runs.
RUN_PAGES = [name for name in PAGES if name != "tutorial.md"]
APP_PAGES = [name for name in RUN_PAGES if name != "gateway.md"]
RUNNER = """
import ast, asyncio, sys
code = compile(sys.stdin.read(), "<page>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if awaited := eval(code):
    asyncio.run(awaited)
"""


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(), re.M | re.S)


def python(*arguments, typed="", **env):
    options = {"capture_output": True, "text": True, "env": os.environ | env}
    done = subprocess.run([sys.executable, *arguments], input=typed, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.heavy
@pytest.mark.parametrize("name", [name for name in RUN_PAGES if blocks(name, "python")])
def test_python_examples(name, server):
    server.otherwise = says("Hello from the model.")
    source = "\n".join(blocks(name, "python"))
    printed = python("-c", RUNNER, typed=source, OPENAI_BASE_URL=server.url)
    assert printed == (re.findall(r"# > (.*)", source) or ["Hello from the model."])


@pytest.mark.parametrize("name", [name for name in APP_PAGES if blocks(name, "yaml")])
async def test_config_examples(name, start):
    for text in blocks(name, "yaml"):
        assert (await start(config_yml=text)).list_tools()


def test_the_gateways_config_example(tmp_path):
    (path := tmp_path / "gateway.yml").write_text(*blocks("gateway.md", "yaml"))
    settings = from_file(path, {"PAYMENTS_KEY": "k", "FILES_TOKEN": "t"})
    assert [server.name for server in settings.servers] == ["payments", "files"]


@pytest.mark.parametrize("name", [name for name in PAGES if name != "compatibility.md"])
def test_examples_import_no_compatibility_package(name):
    imported = re.findall(r"^\s*(?:from|import) (\w+)", "\n".join(blocks(name, "python")), re.M)
    assert not {*imported} & {"agent_core", "agent_runtime", "agenticai_core", "plugins"}


async def test_the_benchmark_can_pay_with_the_readmes_app():
    model = ScriptedModel(call("transfer", to="landlord", amount=900), "Sent.")
    async with real_model.readme_app().open(model=model, database="sqlite://") as runtime:
        ending, _ = await real_model.ending(runtime, "u1", real_model.REQUESTS[0])
    assert ending == "paid once"


@pytest.mark.heavy
def test_the_readmes_transcript():
    command, *shown = blocks("README.md", "console")[0].splitlines()
    assert python(ROOT / command.split()[-1]) == shown


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\(([^:)#]*)#?([^):]*)\)", PAGES[name].read_text()):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\(docs/(.*?\.md)", PAGES["README.md"].read_text())
    assert {*linked} == {*PAGES} - {"README.md"}


def test_the_reference_is_what_the_code_gives():
    stored = {page.name: page.read_text("utf-8") for page in ROOT.glob("docs/reference/*")}
    assert stored == reference.pages(), "Run `make reference`."


def test_every_error_code_says_what_to_do():
    rows = re.findall(
        r"^\| `(\w+)` \| .+ \| .+ \|$", PAGES["reference/errors.md"].read_text(), re.M
    )
    assert rows == list(ErrorCode)


def test_the_readmes_table_is_taken_from_the_measured_ones():
    frameworks, workflows = (PAGES[name].read_text() for name in ("frameworks.md", "workflows.md"))
    row = r"^\| \[(.*)\]\(docs/\w+.md#measured\) \| (\d) → \*\*(\d)\*\* \| (\d) → \*\*(\d)\*\*"
    *libraries, temporal, dbos = re.findall(row, PAGES["README.md"].read_text(), re.M)
    assert len(libraries) == 3
    for name, raced, guarded_race, killed, guarded_kill in libraries:
        assert f"| {name} | {raced} | {killed} |" in frameworks
        guarded = f"{guarded_race}, `succeeded` | {guarded_kill}, `unknown`"
        assert f"| {name}, with Onceward | {guarded} |" in frameworks
    assert f"at once | {' | '.join(temporal[1:3] + dbos[1:3])} |" in workflows
    assert f"resumes | {' | '.join(temporal[3:] + dbos[3:])} |" in workflows


async def test_the_alerts_name_metrics_that_exist():
    async with Ledger.open("sqlite://") as ledger:
        page = (await Metrics(ledger).page()).body.decode()
    named = re.findall(r"^\| `(?:rate\()?(onceward_\w+)", PAGES["production.md"].read_text(), re.M)
    assert named
    assert {*named} <= {*re.findall(r"# TYPE (\w+)", page)}
