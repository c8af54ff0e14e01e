import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support.model_server import call, says
from tests.support.platforms import Project, running_platform
from tests.support.serving import BASKET

pytestmark = pytest.mark.heavy


@pytest.fixture
def project():
    return Project("cards")


def test_a_failure_shows_the_difference_in_words_junit_and_pytest(project):
    project.edit("scenarios/greet.yaml", "sent: 1", "sent: 2")
    done = project.run("test --local --junit out/report.xml")
    assert done.returncode == 1
    assert "Step 3 (confirm: true):\nmemory (- expected, + actual):" in done.stdout
    assert '-     "sent": 2\n+     "sent": 1' in done.stdout
    report = ElementTree.parse(project.folder / "out/report.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "1")

    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    shown = subprocess.run(
        command, cwd=project.folder, capture_output=True, text=True, check=False
    ).stdout
    assert ("1 failed, 1 passed" in shown, '+     "sent": 1' in shown) == (True, True), shown


def test_a_mistake_in_a_scenario_has_its_line(project):
    project.edit("scenarios/add.yaml", "expect", "expcet")
    [line] = project.refused("test --local").splitlines()
    assert "add.yaml:5: steps[0].expcet: Unknown key 'expcet'. Did you mean" in line
    assert "Use --local" in project.refused("test")


def test_pass_rates_and_replies_that_are_replayed_with_no_key(project, server):
    project.write(
        "scenarios/sum.yaml",
        "steps:\n- say: 2 and 3?\n  expect: {tools: [add: {a: 2}], text: five}",
    )
    project.env = {
        "ONCEWARD_PROVIDER": "openai",
        "ONCEWARD_MODEL": "m",
        "OPENAI_BASE_URL": server.url,
    }
    good = says(None, call("add", {"a": 2, "b": 3})), says("Five.")
    server.reply(*good, says("Six."), *good, *good, *good)
    assert (
        "FAIL sum (3 of 4 passed, 75%)"
        in project.run("test --local scenarios/sum.yaml --repeat 4").stdout
    )
    project.ok("test --local scenarios/sum.yaml --record")

    del project.env["OPENAI_BASE_URL"]
    assert "PASS sum" in project.ok("test --local scenarios/sum.yaml")
    assert "has no key" in project.run("test --local scenarios/sum.yaml --live").stdout
    project.edit("scenarios/sum.yaml", "five}", "five}\n- say: And 4?")
    assert (
        "2 replies are recorded. Use --record"
        in project.run("test --local scenarios/sum.yaml").stdout
    )


def test_a_session_can_be_saved(project):
    project.run("chat --session cards", typed="greet\nAda\nn\nadd\n1\n2")
    project.ok("test --local --save cards")
    saved = (project.folder / "scenarios/cards.yaml").read_text()
    assert ("confirm: false" in saved, "b: 2" in saved) == (True, True)
    assert "PASS cards" in project.ok("test --local")
    assert "no session 'other'" in project.refused("test --local --save other")


def shop(platform=None):
    project = Project("shop", platform)
    project.write("src/app.py", BASKET.read_text())
    for path in (project.folder / "scenarios").iterdir():
        path.unlink()
    project.write(
        "scenarios/listed.yaml",
        "steps:\n- say: refund\n- choose: [Vase, 7]\n  expect: {preview: {items: 'Lamp, Vase'}}",
    )
    return project


def test_several_options_are_typed_saved_and_chosen_again():
    project = shop()
    shown = project.run("chat --session saved", typed="refund\n2, 3\ny").stdout
    assert ("To choose several" in shown, "Refunded 8 and 9." in shown) == (True, True), shown
    project.ok("test --local --save saved")
    project.edit("scenarios/saved.yaml", "- refund", "- refund\n    text: Refunded 8 and 9.")
    project.write("scenarios/wrong.yaml", "steps:\n- say: refund\n- choose: [Lamp, Rug]")
    report = project.run("test --local").stdout
    assert ("PASS listed" in report, "PASS saved" in report) == (True, True), report
    assert "Step 2 (choose: Lamp, Rug): There is no such option as 'Rug'." in report


@pytest.mark.slow
def test_several_options_are_chosen_in_a_deployment(tmp_path):
    with running_platform(tmp_path) as platform:
        project = shop(platform)
        project.deploy()
        assert "PASS listed" in project.ok("test")
        shown = project.run("chat --remote", typed="refund\n1 3\ny").stdout
        assert ("To choose several" in shown, "Refunded 7 and 9." in shown) == (True, True), shown


@pytest.mark.slow
def test_a_deployment_runs_an_effect_only_when_allowed(tmp_path):
    with running_platform(tmp_path) as platform:
        project = Project("cards", platform)
        guarded = "from onceward import Guardrail\n\norchestrator_cls ="
        project.edit("src/app.py", "orchestrator_cls =", guarded)
        shout = "guardrails=[Guardrail(on_answer=lambda text: text.upper())],\n        agents="
        project.edit("src/app.py", "agents=", shout)
        project.deploy()
        assert "Skipped: 1." in project.ok("test")
        assert project.ok("effects --state succeeded") == "No effects.\n"
        assert "Failed: 0. Skipped: 0." in project.ok("test --allow-effects")
        assert "HELLO, ADA" in project.run("chat --remote", typed="greet\nAda\ny").stdout
        project.ok("test --save terminal")
        assert "PASS terminal" in project.ok("test --local")


LATER = """
now: 2030-01-01T09:00:00Z
model: offline
steps:
  - {invoke: remind, arguments: {at: "2030-01-03T09:00:00Z"}}
  - {confirm: true, expect: {effects: {remind: scheduled}}}
  - {wait: {days: 1}, expect: {effects: {remind: scheduled}}}
  - {wait: {days: 7}, expect: {effects: {remind: succeeded}}}
  - {complete: {tool: refund, outcome: failed}}
"""


def test_time_passes_and_only_a_pending_action_can_be_completed(project):
    project.write("src/app.py", (BASKET.parent / "later_app.py").read_text())
    project.write("scenarios/later.yaml", LATER)
    report = project.run("test --local scenarios/later.yaml").stdout
    assert "Step 5 (complete: refund): No action of refund is pending." in report
    project.edit("scenarios/later.yaml", "failed}}", "failed}, expect: {text: hello}}")
    assert "expect only effects, actions and memory" in project.refused(
        "test --local scenarios/later.yaml"
    )
