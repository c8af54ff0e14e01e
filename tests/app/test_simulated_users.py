"""Scenarios in which a model plays the user, and the reports of repeated runs."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onceward.scenarios.judging import unmatched_actions
from onceward.scenarios.report import Run, pass_k
from onceward.scenarios.shape import Expectation
from tests.support.model_server import ModelServer, call, says, whole
from tests.support.platforms import Project

pytestmark = pytest.mark.heavy

APP = """
from typing import Annotated

from onceward import Agent, App, Choose, Model, Price, tool


@tool(effect="read-only", internal=True)
def accounts():
    return [{"id": 1, "name": "Savings"}, {"id": 2, "name": "Current"}]


@tool(effect="side-effect")
def pay(amount: int, account: Annotated[int, Choose(accounts, id="id", label="name")]):
    return f"Paid {amount} from {account}."


model = Model("openai:assistant", price=Price(input=1000, output=2000))
app = App(name="Bank", model=model, agents=[Agent(name="Teller", tools=[pay])])
"""
SCENARIO = """
steps:
  - simulate:
      persona: A careful saver.
      goal: Pay 40 from the current account.
      knows: {pin: 1234}
      max_turns: 6
    expect:
      actions: [pay: {amount: 40, account: 2}]
"""
USER = "--user-model ollama:player"


@pytest.fixture
def player():
    with ModelServer() as running:
        yield running


@pytest.fixture
def project(server, player):
    project = Project("bank")
    project.write("src/app.py", APP)
    for path in (project.folder / "scenarios").iterdir():
        path.unlink()
    project.write("scenarios/pay.yaml", SCENARIO)
    project.env = {"OPENAI_BASE_URL": server.url, "OLLAMA_BASE_URL": player.url}
    return project


@pytest.fixture
def script(server, player):
    """Prepares a conversation in which the assistant proposes `amount`, and the user `answers`."""

    def script(amount=40, answer="Yes, please."):
        player.reply(says("Pay 40."), says("2"), says(answer), says("Thanks. [DONE]"))
        server.reply(says(None, call("pay", {"amount": amount})), says("That is that."))

    return script


def test_a_user_chooses_and_approves_and_is_replayed_with_no_key(project, script, player):
    script()
    assert "PASS pay" in project.ok(f"test --local --record {USER}")
    system, *seen = (m["content"] for m in player.last.body["messages"])
    assert all(part in system for part in ("A careful saver.", "current account", "1234"))
    assert ("2. Current" in seen[2], "amount: 40" in seen[4]) == (True, True)
    assert "tools" not in player.last.body

    project.env = {}
    assert "PASS pay" in project.ok("test --local")
    project.edit("scenarios/pay.yaml", "max_turns: 6", "max_turns: 3")
    assert "The user's model was asked 3 times, but 4 replies" in project.run("test --local").stdout


def test_repeats_report_pass_k_cost_turns_and_transcripts(project, script):
    for each in (40, "yes"), (400, "yes"), (40, "**No**, stop."), (40, "yes"):
        script(*each)
    done = project.run(f"test --local --repeat 4 --report out/before.json {USER}")
    shown = " ".join(done.stdout.split())
    assert (done.returncode, "FAIL pay (2 of 4 passed, 50%)" in shown) == (1, True), shown
    assert 'This action should not have happened: {"pay":{"amount":400,"account":2}}' in shown
    assert 'This action did not happen: {"pay":{"amount":40,"account":2}}' in shown
    assert (
        "| User: **No**, stop. (confirm: false) | Assistant: That is that. | | pay was declined"
        in shown
    )
    assert shown.endswith(
        "Runs passed 2 of 4 pass^1 0.50 pass^2 0.17 pass^4 0.00 Wrong actions 1 in 4 runs "
        "Turns per run 3.0 Tokens per run 36 Cost per run 0.050000"
    )
    saved = json.loads((project.folder / "out/before.json").read_text())
    assert saved["scenarios"]["pay"][0]["transcript"][0] == "User: Pay 40."

    script()
    after = project.ok(f"test --local --compare out/before.json --model openai:newer {USER}")
    assert "Before Now pay 2 of 4 1 of 1" in " ".join(after.split())
    assert "is not a file that --report" in project.refused("test --local --compare src/app.py")


def test_another_model_can_stand_in_and_plays_the_user_too(project, server):
    server.otherwise = says("Hello?")
    assert "did not happen" in project.run("test --local --model openai:newer").stdout
    assert [each.body["model"] for each in server.requests] == ["newer"] * 12


def test_a_model_that_fails_cannot_pass_for_a_refusal(project, server, player):
    project.edit("scenarios/pay.yaml", "[pay: {amount: 40, account: 2}]", "[]")
    player.otherwise, server.otherwise = says("Pay 40."), whole({}, 400)
    assert "It failed with MODEL_REJECTED" in project.run(f"test --local {USER}").stdout
    player.otherwise = whole({}, 400)
    assert "plays the user failed" in project.run(f"test --local {USER}").stdout
    assert "needs a language model" in project.run("test --local --user-model offline").stdout


@pytest.mark.parametrize("answer", ["Yes, but make it 50.", "No problem, go ahead."])
def test_an_answer_that_is_not_plain_presses_no_button(project, script, answer):
    script(answer=answer)
    shown = project.run(f"test --local {USER}").stdout
    assert f"| User: {answer}\n" in shown
    assert "did not happen" in shown


def test_a_user_who_says_nothing_fails_the_step(project, player):
    project.edit("scenarios/pay.yaml", "[pay: {amount: 40, account: 2}]", "[]")
    player.reply(says("[DONE]"))
    assert "left without saying anything" in project.run(f"test --local {USER}").stdout


def test_a_broken_call_is_recorded_as_it_came(project, script, server):
    server.reply(says(None, call("pay", '{"amount": 4')))
    script()
    assert "PASS pay" in project.ok(f"test --local --record {USER}")
    assert "Replayed, with no model asked  2 of 2" in project.ok("test --local --repeat 2")


def test_mistakes_that_would_check_nothing_are_refused(project):
    (project.folder / "empty").mkdir()
    assert "no scenario in empty" in project.refused("test --local empty")
    assert "src/app.py/x" in project.refused("test --local --report src/app.py/x")
    project.write("scenarios/pay.replies.json", '[{"call": []}]')
    assert "Did you mean 'calls'" in project.run("test --local").stdout
    project.edit("scenarios/pay.yaml", "[pay: {amount: 40, account: 2}]", "")
    assert "write [] to expect none" in project.refused("test --local")


@given(st.lists(st.integers(0, 2), max_size=5), st.randoms())
def test_actions_are_paired_off_in_any_order_however_loosely_they_are_written(amounts, random):
    happened = [{"pay": {"amount": each, "to": "Gym"}} for each in amounts]
    wanted = [random.choice(["pay", {"pay": {"amount": each}}]) for each in amounts]
    random.shuffle(wanted)
    expected = Expectation(actions=wanted)
    assert unmatched_actions(expected, happened) == ([], [])
    assert len(unmatched_actions(expected, happened * 2)[1]) == len(amounts)
    assert len(unmatched_actions(expected, happened[1:])[0]) == bool(amounts)


def test_pass_k_is_the_share_of_samples_in_which_every_run_passed():
    runs = [Run(), Run(), Run(), Run(failure="No.")]
    assert [pass_k(runs, k) for k in (1, 2, 3, 4)] == [3 / 4, 3 / 6, 1 / 4, 0]
