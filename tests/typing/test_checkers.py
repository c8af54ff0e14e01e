"""The typed interface, as mypy and pyright see it in strict mode with no plugin."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onceward
from onceward import Agent, App

HERE = Path(__file__).parent


def run(*command, cwd):
    quiet = {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it would ask the index for news
    return subprocess.run(
        [sys.executable, *command], cwd=cwd, capture_output=True, text=True, env=os.environ | quiet
    )


def mypy(folder):
    cache = HERE.parents[1] / ".mypy_cache/typing"
    printed = run("-m", "mypy", "--strict", f"--cache-dir={cache}", ".", cwd=folder).stdout
    return {(name, int(line)) for name, line in re.findall(r"(\w+\.py):(\d+): error", printed)}


def pyright(folder):
    (folder / "pyrightconfig.json").write_text('{"typeCheckingMode": "strict"}')
    done = run("-m", "pyright", "--outputjson", "--pythonpath", sys.executable, cwd=folder)
    found = json.loads(done.stdout)["generalDiagnostics"]
    return {(Path(each["file"]).name, each["range"]["start"]["line"] + 1) for each in found}


@pytest.mark.heavy
@pytest.mark.timeout(300)
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_a_checker_accepts_the_program_and_reports_each_mistake(checker, tmp_path):
    for name in ("bank.py", "mistakes.py"):
        shutil.copy(HERE / name, tmp_path)
    lines = enumerate((HERE / "mistakes.py").read_text().splitlines(), 1)
    marked = {("mistakes.py", number) for number, line in lines if line.endswith("# mistake")}
    assert checker(tmp_path) == marked


@pytest.mark.heavy
def test_the_program_runs(tmp_path):
    done = run(HERE / "bank.py", cwd=tmp_path)
    assert (done.stderr, done.stdout.splitlines()) == (
        "",
        [
            "Do you approve this transfer? Staff will then review it. "
            "{'amount': '900', 'fee': '1'}",
            "{'customer_id': 2, 'payee_id': 1, 'amount': '900'}",
            "Hello.",
            "['succeeded']",
        ],
    )


@pytest.mark.parametrize("model", [Agent, App])
def test_the_signature_that_checkers_see_has_every_field(model):
    tree = ast.parse(Path(sys.modules[model.__module__].__file__).read_text())
    [declared] = [c for c in tree.body if getattr(c, "name", "") == model.__name__]
    [init] = [f for f in ast.walk(declared) if getattr(f, "name", "") == "__init__"]
    expected = {*model.model_fields, "model", "instructions"}
    assert {each.arg for each in init.args.kwonlyargs} == expected


def test_checkers_and_python_see_the_same_exports():
    tree = ast.parse(Path(onceward.__file__).read_text())
    imports = [n for n in ast.walk(tree) if getattr(n, "module", "").startswith("onceward.")]
    declared = {alias.name: node.module for node in imports for alias in node.names}
    assert sorted(declared) == sorted(onceward.__all__)
    for name, module in declared.items():
        assert getattr(onceward, name) is getattr(sys.modules[module], name)
