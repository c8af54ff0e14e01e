"""Other people's test suites, against a server on loopback."""

import os
import subprocess

import pytest

from tests.support.programs import CACHE, ROOT, program
from tests.support.serving import KEY, served

CALLS = "simple-text image audio embedded-resource mixed-content with-logging error with-progress"
SCENARIOS = [
    *["server-initialize", "ping", "logging-set-level", "tools-list", "json-schema-2020-12"],
    *(f"tools-call-{name}" for name in (*CALLS.split(), "elicitation")),
    *("server-sse-multiple-streams", "dns-rebinding-protection"),
]
"""All the scenarios for `tools` and `logging`, which are the capabilities that we declare."""
SCHEMATHESIS = "schemathesis@4.32.5"
"""The suite has its own environment, since it needs an older jsonschema-rs than we do."""


@pytest.fixture(scope="module")
def conforming(tmp_path_factory):
    with served(
        tmp_path_factory.mktemp("app"), ROOT / "tests/server/conformance_app.py", None
    ) as api:
        yield api


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_mcp_conformance(conforming, scenario):
    suite = program("conformance", CACHE / "conformance/node_modules/.bin")
    env = os.environ | {"PATH": os.pathsep.join([str(CACHE / "node/bin"), os.environ["PATH"]])}
    command = [suite, "server", "--url", f"{conforming.url}/mcp", "--scenario", scenario]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, ", 0 failed" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(tmp_path, backend):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_schema_conformance"
    # A made-up callbackUrl must not be called, so the server's own requests all go to our backend.
    proxies = {"http_proxy": backend.url, "https_proxy": backend.url, "no_proxy": ""}
    with served(tmp_path, BANK=backend.url, **proxies) as api:
        command = [
            program("uv", ROOT / ".tools/bin"),
            "tool",
            "run",
            SCHEMATHESIS,
            "run",
            f"{api.url}/openapi.json",
            "--seed=1",
            "-n",
            "40",
        ]
        command += ["-H", f"x-api-key: {KEY}", "--checks", checks, "--phases=coverage,fuzzing"]
        command += ["--exclude-path=/notifications/message", "--suppress-health-check=all"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:]
