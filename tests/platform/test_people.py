"""Users, guests and staff of a deployed environment."""

import base64

import pytest
from standardwebhooks import Webhook

from tests.access.helpers import (
    ORIGIN,
    SHOP,
    approve,
    bearer,
    following,
    moved_to,
    staff,
    up_to,
    user,
)
from tests.support.model_server import whole
from tests.support.platforms import Project
from tests.support.serving import eventually

pytestmark = pytest.mark.heavy

SECRET = f"whsec_{base64.b64encode(b'k' * 32).decode()}"


def test_each_environment_has_its_own_people_origins_and_webhook(platform, server):
    server.otherwise = whole({})
    project = Project("shop", platform)
    project.write("src/app.py", SHOP.read_text())
    lines = [f"ONCEWARD_WEBHOOK_URL={server.url}", f"ONCEWARD_WEBHOOK_SECRET={SECRET}"]
    project.write(
        ".env/live",
        "\n".join([*lines, "ONCEWARD_GUESTS=true", f"ONCEWARD_ALLOWED_ORIGINS={ORIGIN}"]),
    )
    app = project.deploy()["appId"]
    project.ok("publish -n live -e .env/live")
    draft, live = platform.environment(app), platform.environment(app, "live")

    me, sam = user(live, "u") | {"origin": ORIGIN}, staff(live, "reviewer", "Sam")
    for theirs in (me, sam):
        assert draft.get("/v1/me", headers=theirs).status_code == 401
        assert live.get("/logs", headers=theirs).status_code == 401
        assert platform.api.get("/api/v2/apps", headers=theirs).status_code == 401
    guests = [each.post("/v1/guests", headers={"x-api-key": ""}) for each in (draft, live)]
    assert [each.status_code for each in guests] == [401, 200]
    guest = bearer(guests[1].json()["token"])
    for tool, status in (("pay", "error"), ("ship", "needs_input")):
        assert (
            live.ok("POST", "/v1/sessions/g/invoke", {"tool": tool}, headers=guest)["status"]
            == status
        )

    id = approve(live, "s", "refund", "u", order="A")
    with following(live, "/v1/sessions/s/stream", me) as stream:
        live.ok("POST", "/v1/login", headers=sam)
        live.ok("POST", f"/v1/effects/{id}/review", {"approve": True}, headers={"x-api-key": ""})
        last = up_to(stream, moved_to("succeeded"))[-1]
        project.ok("publish -n live")  # The old release ends its streams.
        assert list(stream) == []
    with following(live, "/v1/sessions/s/stream", me, last["id"]) as stream:
        live.ok("POST", "/v1/sessions/s/post", {"text": "Done."}, headers=sam)
        assert next(stream)["message"]["author"] == "Sam"

    def heard():
        return {
            Webhook(SECRET).verify(each.raw, each.headers)["type"] for each in list(server.requests)
        }

    eventually(lambda: heard() >= {"staff.added", "effect.succeeded", "session.posted"})
    project.ok(f"undeploy --purge -a {app}")
    assert live.get("/v1/me", headers=me).status_code == 401
