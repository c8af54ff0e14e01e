"""`onceward test`."""

import uuid

from agent_runtime.errors import config_error
from agenticai_core.cli.client import Client
from agenticai_core.cli.screen import say


def smoke_test(client: Client, path: str) -> None:
    """The environment is running, and answers a greeting. Nothing is approved."""
    if (found := client.call("GET", path))["status"] != "running":
        raise config_error(
            [f"{found['name']} is {found['status']}. {found['error'] or ''}".strip()]
        )
    session = f"{path}/v1/sessions/smoke-{uuid.uuid4().hex}"
    result = client.call("POST", f"{session}/chat", {"message": "Hello", "userId": "smoke-test"})
    client.call("DELETE", session)
    if error := result["error"]:
        raise config_error([f"{found['name']} answered {error['code']}: {error['message']}"])
    say(f"{found['name']} answers: {result['message'] or result['status']}")
