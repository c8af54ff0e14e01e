"""Programs that were written for the first release still run, unchanged.

`tests/released` holds exact copies from that release (commit 1d179f3): the README's program, the
template of `onceward init`, and three examples. The hotel has only one page of its guide. Never
edit those files to make a test pass, because users cannot be asked to edit theirs.
"""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from agent_runtime.config.document import Document
from agent_runtime.config.openapi.importer import imported
from agent_runtime.tracing import Tracing
from onceward.workspace.archive import Archive
from tests.support.collector import langfuse, spans
from tests.support.model_server import Raw, call, says
from tests.support.platforms import Project
from tests.support.programs import ROOT, onceward

RELEASED = ROOT / "tests/released"
SOURCE = ROOT / "src"
COMPATIBILITY_FILES = sorted(set(SOURCE.rglob("*.py")) - set(SOURCE.glob("onceward/**/*.py")))


def copy(name):
    """Copy a released program into the test's own folder, where it may write files."""
    return shutil.copytree(RELEASED / name, Path(name))


def output(done):
    """Return what a process printed, after checking that it gave no error and no warning."""
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


@pytest.mark.heavy
def test_the_readmes_program(server):
    server.reply(says(None, call("transfer", {"to": "Landlord", "amount": 900})), says("Paid."))
    command = [sys.executable, shutil.copy(RELEASED / "readme.py", ".")]
    env = os.environ | {"OPENAI_BASE_URL": server.url}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert output(done) == "Paid.\n"
    assert b"Sent 900.0 to Landlord." in server.last.raw


@pytest.mark.heavy
def test_the_workspace_chats_passes_its_scenarios_and_is_packaged():
    folder = copy("workspace")
    for name in ("env", "gitignore", "lib/gitkeep"):  # `onceward init` gave these a leading dot
        (folder / name).rename((folder / name).with_name(f".{Path(name).name}"))
    project = Project(folder)

    shown = output(project.run("chat", typed="add\n1\n2\ngreet\nAda\ny"))
    assert "1 + 2 = 3" in shown
    assert "[Greet INFO: Card 1 is sent]" in shown
    assert "Your card number 1 says: Hello, Ada!" in shown
    assert "Scenarios: 2. Failed: 0. Skipped: 0." in output(project.run("test --local"))
    assert Archive(project.archive()).manifest.variables == ("GREETING",)


@pytest.mark.heavy
def test_the_help_desk_routes_remembers_and_logs():
    typed = "hello\nI have moved\nBA1 1AA\nupgrade my plan\ngigabit\ny\nmy internet is down"
    shown = output(onceward("chat", copy("customer_service"), typed=typed))
    assert "- Outages and slow connections" in shown
    assert "Do you approve this change of plan?" in shown
    assert "[HelpDesk INFO: Plan changed to gigabit]" in shown
    assert "A cable is being repaired" in shown


@pytest.mark.heavy
@pytest.mark.parametrize(("example", "scenario"), [("hotel", "questions"), ("retail", "refunds")])
def test_an_example_passes_its_scenario(example, scenario):
    done = onceward("test", "--local", cwd=copy(example))
    assert (done.returncode, f"PASS {scenario}" in done.stdout) == (0, True), done


def test_the_importer_takes_a_document_and_perhaps_a_base_url():
    paths = {"/x": {"get": {"operationId": "op"}}}
    servers = [{"url": "https://a.example"}]
    api = Document("api", {"openapi": "3.1.0", "info": {}, "servers": servers, "paths": paths})
    assert imported(api).config["http"]["base_url"] == "https://a.example"
    assert imported(api, "https://b.example").config["http"]["base_url"] == "https://b.example"


async def test_tracing_can_be_flushed_and_goes_on(backend):
    backend.otherwise = Raw([], content_type="application/x-protobuf")
    tracing = Tracing(langfuse(backend.url))
    for count in (1, 2):
        tracing.tracer.start_span("work").end()
        await tracing.flush()
        assert len(spans(backend)) == count


def test_each_earlier_name_is_the_very_object_that_onceward_defines():
    exported = {}
    for path in (path for path in COMPATIBILITY_FILES if path.stem != "__main__"):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        module = import_module(".".join(parts).removesuffix(".__init__"))
        for name in getattr(module, "__all__", ()):
            exported[module.__name__, name] = getattr(module, name)
    assert len(exported) > 150

    ours = [module for name, module in sys.modules.items() if name.split(".")[0] == "onceward"]
    defined = {id(value) for module in ours for value in vars(module).values()}
    others = {name for (_, name), value in exported.items() if id(value) not in defined}
    builders = {name for name in others if name.endswith("Builder")}
    assert others - builders == {"Logger", "MemoryRegistry", "RequestContext", "ToolMeta"}


def test_the_compatibility_packages_stay_small():
    lines = sum(len(path.read_text("utf-8").splitlines()) for path in COMPATIBILITY_FILES)
    assert 0 < lines < 1500
