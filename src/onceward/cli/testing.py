"""Implements `onceward test`, which finds scenarios, runs them and reports the results."""

import os
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

import typer
from ruamel.yaml import YAML

from onceward.cli.screen import say
from onceward.errors import OncewardError, config_error
from onceward.scenarios import replies, shape
from onceward.scenarios.report import Report, Run
from onceward.scenarios.saving import scenario_of
from onceward.scenarios.targets import Checkout, Deployment, Replies
from onceward.workspace.folder import workspace
from onceward.workspace.remote import deployment

Target = Checkout | Deployment
SMOKE_TEST = shape.Scenario(steps=(shape.Step(say="Hello"),))
_NOT_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f]")


def target(
    local: Replies | None,
    app: str | None,
    name: str | None,
    allows_effects: bool,
    models: tuple[str | None, str | None],
) -> Target:
    """Return what to run the scenarios against: the local app or a deployed environment.

    `local` says where a local run gets its replies. `models` are the assistant's and the user's.
    """
    if local:
        return Checkout(local, *models)
    if not (app or workspace.remembered.get("appId")):
        raise config_error(
            ["Nothing has been deployed from here. Use --local, or name an app with -a."]
        )
    return Deployment(deployment(app, name), allows_effects, models[1])


class Files(NamedTuple):
    """The reports to write, and the earlier one to compare with."""

    junit: Path | None
    report: Path | None
    earlier: Path | None


async def run(where: Target, given: list[Path], repeat: int, files: Files) -> bool:
    """Run the scenarios, and return whether every run passed or was skipped."""
    earlier = files.earlier and Report.read(files.earlier)
    for output in filter(None, (files.junit, files.report)):
        _check_can_write(output)
    report, suite = Report(), Element("testsuite", name="scenarios")
    for name, (scenario, path) in _found(given).items():
        began = time.perf_counter()
        runs = [await _run_once(where, scenario, path) for _ in range(repeat)]
        report.scenarios[name], seconds = runs, f"{time.perf_counter() - began:.3f}"
        case = SubElement(suite, "testcase", classname="scenarios", name=name, time=seconds)
        _show(name, runs, case)
    counts = {
        "tests": len(suite),
        "failures": len(suite.findall("*/failure")),
        "skipped": len(suite.findall("*/skipped")),
    }
    say("Scenarios: {tests}. Failed: {failures}. Skipped: {skipped}.".format(**counts))
    if files.junit:
        suite.attrib |= {name: str(count) for name, count in counts.items()}
        ElementTree(suite).write(files.junit, "utf-8", xml_declaration=True)
    if files.report:
        report.write(files.report)
    if earlier:
        say(report.compared_with(earlier))
    elif repeat > 1 or files.report:
        say(report.summary())
    return not counts["failures"]


def _check_can_write(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    except OSError as error:
        raise config_error([f"{path}: {error.strerror}."]) from None


def _found(given: list[Path]) -> dict[str, tuple[shape.Scenario, Path | None]]:
    """Read the scenarios at the paths `given`, or else the workspace's. None means a smoke test."""
    folders = given or [path for path in [workspace.root / "scenarios"] if path.is_dir()]
    paths = [
        each
        for path in folders
        for each in (sorted(path.rglob("*.y*ml")) if path.is_dir() else [path])
    ]
    if given and not paths:
        raise config_error([f"There is no scenario in {', '.join(map(str, given))}."])
    stems = Counter(path.stem for path in set(paths))
    return {
        path.stem if stems[path.stem] == 1 else os.path.relpath(path): (shape.read(path), path)
        for path in paths
    } or {"smoke test": (SMOKE_TEST, None)}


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


async def _run_once(where: Target, scenario: shape.Scenario, path: Path | None) -> Run:
    try:
        return await where.run(scenario, path)
    except OncewardError as error:
        return Run(failure=error.message)


def _show(name: str, runs: list[Run], case: Element) -> None:
    """Print one scenario's result, and record any failure or skip in its JUnit element."""
    passed = sum(not run.failure for run in runs)
    rate = f" ({passed} of {len(runs)} passed, {passed / len(runs):.0%})" * (len(runs) > 1)
    if failures := {run.failure: run for run in runs if run.failure}:
        say(f"FAIL {name}{rate}", typer.colors.RED)
        say(text := "\n".join(run.explained() for run in failures.values()))
        SubElement(case, "failure", message=f"It failed{rate}.").text = _NOT_XML.sub("?", text)
    elif reason := runs[0].skipped:
        say(f"SKIP {name}: {reason}", typer.colors.YELLOW)
        SubElement(case, "skipped", message=_NOT_XML.sub("?", reason))
    else:
        say(f"PASS {name}{rate}", typer.colors.GREEN)
