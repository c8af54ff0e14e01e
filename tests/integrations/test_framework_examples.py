"""The examples run, and each framework is loaded only by its own module."""

import importlib
import runpy
import subprocess
import sys

import pytest

from tests.support.programs import ROOT

FRAMEWORKS = {
    "pydantic_ai": ("pydantic_ai", "pydantic-ai-slim"),
    "openai_agents": ("agents", "openai-agents"),
    "langchain": ("langgraph.prebuilt", "langchain"),
}


@pytest.mark.parametrize("name", FRAMEWORKS)
async def test_the_example_pays_once(name, capsys):
    await runpy.run_path(str(ROOT / f"examples/frameworks/with_{name}.py"))["main"]()
    assert capsys.readouterr().out.splitlines() == [
        "Approve? {'amount': 40}",
        "Paying u1.",
        "succeeded Refunded.",
        "succeeded Refunded.",
    ]


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_missing_framework_says_what_to_install(name, monkeypatch):
    module, package = FRAMEWORKS[name]
    monkeypatch.delitem(sys.modules, f"onceward.integrations.{name}", raising=False)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install -U {package}$"):
        importlib.import_module(f"onceward.integrations.{name}")


@pytest.mark.slow
def test_the_package_loads_no_framework():
    code = "import sys, onceward.integrations; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    packages = {name.split(".")[0] for name in loaded.stdout.split()}
    assert "onceward" in packages
    assert not packages & {"pydantic_ai", "agents", "openai", "langchain_core", "langgraph"}
