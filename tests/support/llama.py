"""A real model on loopback: SmolLM under llama-server."""

import http.client
import os
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.model_server import unused_port
from tests.support.programs import CACHE, program, unavailable
from tests.support.smollm import gguf_path, name_of


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    with serving("135M", tmp_path_factory.mktemp("llama")) as url:
        yield url


@pytest.fixture
def large_model(tmp_path):
    if not os.environ.get("ONCEWARD_TEST_LARGE_MODEL"):
        pytest.skip("set ONCEWARD_TEST_LARGE_MODEL=1 to run SmolLM3-3B")
    with serving("3B", tmp_path) as url:
        yield url


@contextmanager
def serving(size, folder):
    binary = program("llama-server", CACHE / "llama" / "bin")
    if not gguf_path(size).exists():
        unavailable(f"the model is not here: run `make model SIZE={size}`")
    port, log = unused_port(), folder / "llama.log"
    command = [binary, "-m", gguf_path(size), "--host", "127.0.0.1", "--port", str(port)]
    command += ["--offline", "--no-ui", "-c", "4096"]
    family = name_of(size).partition("-")[0].lower()
    command += ["--chat-template-file", Path(__file__).with_name(f"{family}_tools.jinja")]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
