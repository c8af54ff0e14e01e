"""Implements `onceward test`, which finds scenarios, runs them and reports the results."""

import re
import time
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import typer
from ruamel.yaml import YAML

from onceward.cli.screen import say
from onceward.errors import OncewardError, config_error
from onceward.scenarios import replies, shape
from onceward.scenarios.playing import ScenarioResult
from onceward.scenarios.saving import scenario_of
from onceward.scenarios.targets import Checkout, Deployment, Replies
from onceward.workspace.folder import workspace
from onceward.workspace.remote import deployment

Target = Checkout | Deployment
SMOKE_TEST = shape.Scenario(steps=(shape.Step(say="Hello"),))
_NOT_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")


def target(
    is_local: bool, app: str | None, name: str | None, allows_effects: bool, reply_mode: Replies
) -> Target:
    """Return what to run the scenarios against: the local app or a deployed environment."""
    if is_local:
        return Checkout(reply_mode)
    if not (app or workspace.remembered.get("appId")):
        raise config_error(
            ["Nothing has been deployed from here. Use --local, or name an app with -a."]
        )
    return Deployment(deployment(app, name), allows_effects)


async def run(where: Target, given: list[Path], repeat: int, junit: Path | None) -> bool:
    """Run the scenarios, and return whether every run passed or was skipped.

    With no paths `given`, the workspace's `scenarios` folder is used. If no scenario is found, a
    smoke test runs instead.
    """
    folders = given or [path for path in [workspace.root / "scenarios"] if path.is_dir()]
    paths = [
        each
        for path in folders
        for each in (sorted(path.rglob("*.y*ml")) if path.is_dir() else [path])
    ]
    scenarios: dict[Path | None, shape.Scenario] = {path: shape.read(path) for path in paths}
    suite = Element("testsuite", name="scenarios")
    for path, scenario in (scenarios or {None: SMOKE_TEST}).items():
        began = time.perf_counter()
        results = [await _run_once(where, scenario, path) for _ in range(repeat)]
        name, seconds = path.stem if path else "smoke test", f"{time.perf_counter() - began:.3f}"
        _report(
            name,
            results,
            SubElement(suite, "testcase", classname="scenarios", name=name, time=seconds),
        )
    counts = {
        "tests": len(suite),
        "failures": len(suite.findall("*/failure")),
        "skipped": len(suite.findall("*/skipped")),
    }
    say("Scenarios: {tests}. Failed: {failures}. Skipped: {skipped}.".format(**counts))
    if junit:
        suite.attrib |= {name: str(count) for name, count in counts.items()}
        junit.parent.mkdir(parents=True, exist_ok=True)
        ElementTree(suite).write(junit, "utf-8", xml_declaration=True)
    return not counts["failures"]


async def save(where: Target, session_id: str) -> bool:
    """Write a session as a scenario, along with the model's replies, and return True."""
    scenario, said = scenario_of(await where.timeline(session_id))
    if not scenario["steps"]:
        raise config_error([f"There is no session {session_id!r}."])
    if (path := workspace.root / "scenarios" / f"{session_id}.yaml").exists():
        raise config_error([f"{path} is there already."])
    path.parent.mkdir(exist_ok=True)
    YAML().dump(scenario, path)
    replies.write(path, said)
    say(f"Saved {path}, with its model's replies. It holds what the user said, so read it first.")
    return True


async def _run_once(where: Target, scenario: shape.Scenario, path: Path | None) -> ScenarioResult:
    try:
        return await where.run(scenario, path)
    except OncewardError as error:
        return ScenarioResult(error.message)


def _report(name: str, results: list[ScenarioResult], case: Element) -> None:
    """Print one scenario's result, and record any failure or skip in its JUnit element."""
    failures = [result.failure for result in results if result.failure]
    passed = len(results) - len(failures)
    rate = f" ({passed} of {len(results)} passed, {passed / len(results):.0%})" * (len(results) > 1)
    if failures:
        say(f"FAIL {name}{rate}", typer.colors.RED)
        say(text := "\n".join(dict.fromkeys(failures)))
        SubElement(case, "failure", message=f"It failed{rate}.").text = _NOT_XML.sub("?", text)
    elif reason := results[0].skipped:
        say(f"SKIP {name}: {reason}", typer.colors.YELLOW)
        SubElement(case, "skipped", message=_NOT_XML.sub("?", reason))
    else:
        say(f"PASS {name}{rate}", typer.colors.GREEN)
