import os
import re

import pytest
from hypothesis import HealthCheck, settings

from onceward.llm import fitting
from tests.support.model_server import ModelServer, whole
from tests.support.wires import shipped_core

pytest_plugins = ["tests.support.apps", "tests.support.llama", "tests.support.stores"]
pytest_plugins += ["tests.support.openapi"]
collect_ignore = ["released"]  # data for test_released_programs.py, with scenarios of its own

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_STEERS_US = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GEMINI|GOOGLE|OLLAMA|CONNECTION|LOG|OTEL|LANGFUSE|TRACING)_.*"
    r"|ONCEWARD_(?!CONFORMANCE|TEST_).*|KORE_HOST|APP_API_KEY|(https?|all|no)_proxy"
    r"|(AWS|VERTEX|CLOUD_ML|OPENROUTER|GROQ|DEEPSEEK|MISTRAL|VLLM)_.*",
    re.IGNORECASE,
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every test that starts PostgreSQL is heavy. This runs before `-m` selects the tests."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "postgres" in item.fixturenames or parameters.get("store") == "postgres":
            item.add_marker(pytest.mark.heavy)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test meets the developer's keys, endpoints or working folder."""
    for name in filter(_STEERS_US.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    fitting.forget()  # another test's server may have had this port


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def backend():
    with ModelServer() as running:
        running.otherwise = whole({"ok": True})
        yield running


@pytest.fixture
def core():
    return shipped_core()
