import subprocess

import pytest

from tests.support.model_server import unused_port
from tests.support.programs import CACHE, listening, program


@pytest.fixture
def temporal(tmp_path):
    """The address of a Temporal development server of our own, with its version check off."""
    port = unused_port()
    command = [program("temporal", CACHE / "temporal" / "bin"), "server", "start-dev", "--headless"]
    command += ["--ip", "127.0.0.1", "--port", port]
    command += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
    env = {"HOME": str(tmp_path), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with listening(command, port, env=env, stdout=subprocess.DEVNULL):
        yield f"127.0.0.1:{port}"
