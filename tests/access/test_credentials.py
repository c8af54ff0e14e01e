"""What users, guests and staff can do with their credentials, and what ends those."""

import json
import time

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from onceward import OncewardError
from onceward.server.access.settings import AccessSettings
from tests.access.helpers import (
    ORIGIN,
    SHOP,
    Provider,
    approve,
    bearer,
    following,
    of_type,
    staff,
    up_to,
    user,
)
from tests.support.model_server import whole
from tests.support.programs import onceward
from tests.support.serving import eventually, execution, fresh, served
from tests.support.stores import everything_in

NOBODY = {"x-api-key": ""}


def invoke(api, headers, tool, session=None, **more):
    path = f"/v1/sessions/{session or fresh()}/invoke"
    return api.post(path, json={"tool": tool, **more}, headers=headers)


@pytest.mark.parametrize(
    "more",
    [
        {"userId": "other"},
        {"context": {}},
        {"presentation": "raw"},
        {"metadata": {"a": 1}},
        {"tool": "margins"},
    ],
)
def test_a_user_cannot_say_what_the_server_decides(api, more):
    response = api.post(
        "/v1/sessions/s/invoke", json={"tool": "hours"} | more, headers=user(api, "u")
    )
    assert response.status_code == 403


def test_a_user_cannot_have_the_server_call_a_url_or_speak_for_another(api):
    me = user(api, name := fresh())
    for more in ({"isAsync": True, "callbackUrl": api.url}, {"debug": {"enable": True}}):
        assert (
            api.post("/runs/execute", json=execution(name, "hi", **more), headers=me).status_code
            == 403
        )
    assert api.post("/runs/execute", json=execution("other", "hi"), headers=me).status_code == 403
    said = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    refused = api.post("/v1/chat/completions", json={"messages": said, "user": "other"}, headers=me)
    assert refused.status_code == 403
    session = api.post("/v1/chat/completions", json={"messages": said}, headers=me).headers[
        "x-session-id"
    ]
    assert "assistant" not in [
        m["content"] for m in api.ok("GET", f"/v1/sessions/{session}")["messages"]
    ]


def test_a_tokens_bindings_fill_inputs_and_cannot_be_changed(api):
    me, session = user(api, "u", bindings={"customer": "c1"}), fresh()
    found = invoke(api, me, "orders", session, arguments={"customer": "c2"})
    assert found.json()["data"] == "The orders of c1"
    rebound = invoke(api, user(api, "u", bindings={"customer": "c2"}), "orders", session)
    assert rebound.json()["error"]["code"] == "AUTH_REJECTED"
    assert "has no customer" in invoke(api, user(api, "u"), "orders").json()["error"]["message"]
    wrong = api.post("/v1/tokens", json={"userId": "u", "bindings": {"custommer": "c1"}})
    assert (wrong.status_code, "customer" in wrong.text) == (400, True)


def test_a_user_sees_no_log_no_diagnosis_and_no_note_of_staff(api):
    me = user(api, name := fresh())
    events = api.events(f"/v1/sessions/{name}/invoke", {"tool": "hours"}, **me)
    assert [each["type"] for each in events] == ["tool_started", "tool_finished", "result"]
    lost, held = approve(api, name, "crash", order="A"), approve(api, name, "refund", order="B")
    api.ok(
        "POST",
        f"/v1/effects/{held}/review",
        {"approve": False, "reason": "fraud"},
        headers=staff(api, "reviewer", "Rex"),
    )
    assert "hunter2" in api.get(f"/v1/effects/{lost}").text
    paths = f"/v1/sessions/{name}", "/v1/effects", f"/v1/effects/{lost}", f"/v1/effects/{held}"
    seen = [api.ok("GET", path, headers=me) for path in paths]
    with following(api, f"/v1/sessions/{name}/stream", me) as stream:
        while (event := next(stream)).get("effect", {}).get("state") != "declined":
            seen.append(event)
    for secret in ("hunter2", "ConnectionReset", "fraud", "Rex", "idempotencyKey", "for the log"):
        assert secret not in json.dumps([*seen, event])
    shown = [(each["title"], each["preview"], each["state"]) for each in seen[0]["actions"]]
    assert shown == [
        ("crash", {"order": "A"}, "unknown"),
        ("this refund", {"order": "B"}, "declined"),
    ]
    assert [each["id"] for each in seen[1]["items"]] == [held, lost]


async def test_an_mcp_client_with_a_token_is_that_user(api):
    logs, headers = [], user(api, "u", bindings={"customer": "c1"})

    async def on_log(entry):
        logs.append(entry)

    async with httpx2.AsyncClient(headers=headers) as http:
        transport = streamable_http_client(f"{api.url}/mcp", http_client=http)
        async with Client(transport, logging_callback=on_log, log_level="debug") as client:
            assert "margins" not in [tool.name for tool in (await client.list_tools()).tools]
            assert (await client.call_tool("orders", {})).content[0].text == "The orders of c1"
            assert (await client.call_tool("hours", {})).content[0].text == "9 to 5"
    assert logs == []


def test_a_user_cannot_use_anothers_mcp_session(api):
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    mine = user(api, "u") | {"accept": "application/json, text/event-stream"}
    session = {
        "mcp-session-id": api.post("/mcp", json=body, headers=mine).headers["mcp-session-id"]
    }
    assert api.delete("/mcp", headers=user(api, "other") | session).status_code == 404
    assert api.delete("/mcp", headers=mine | session).status_code == 200


def test_a_guest_gets_side_effects_only_from_tools_that_allow_guests(api):
    made = api.ok("POST", "/v1/guests", headers=NOBODY)
    guest = bearer(made["token"])
    assert invoke(api, guest, "hours").json()["data"] == "9 to 5"
    assert (
        invoke(api, guest, "ship", arguments={"order": "A"}).json()["status"]
        == "needs_confirmation"
    )
    for tool in ("pay", "note"):
        assert "not available to guests" in invoke(api, guest, tool).json()["error"]["message"]
    listed = {each["name"] for each in api.ok("GET", "/v1/tools", headers=guest)}
    assert listed & {"hours", "ship", "pay", "note"} == {"hours", "ship"}
    assert api.ok("POST", "/v1/guests", headers=guest)["userId"] == made["userId"]
    assert api.ok("POST", "/v1/guests", headers=NOBODY)["userId"] != made["userId"]


def test_the_name_on_an_act_comes_from_the_key(api):
    name, session = fresh(), fresh()
    key = staff(api, "reviewer", name, userId=f"own-{session}")
    held, lost = (
        approve(api, session, "refund", order="A"),
        approve(api, session, "crash", order="A"),
    )
    forged = {"reviewerId": "anyone I like", "approve": True}
    assert api.post(f"/v1/effects/{held}/review", json=forged, headers=key).status_code == 403
    assert (
        api.ok("POST", f"/v1/effects/{held}/review", {"approve": True}, headers=key)["reviewerId"]
        == name
    )
    api.ok("POST", f"/v1/effects/{lost}/resolve", {"outcome": "succeeded"}, headers=key)
    assert api.ok("GET", f"/v1/effects/{lost}/audit")[-1]["by"] == name
    api.ok("POST", f"/v1/sessions/{session}/post", {"text": "Done."}, headers=key)
    assert api.ok("GET", f"/v1/sessions/{session}")["messages"][-1]["author"] == name
    assert api.post(f"/v1/effects/{held}/review", json={"approve": True}).status_code == 422

    own = approve(api, f"own-{session}", "refund", order="A")
    bodies = {"review": {"approve": True}, "resolve": {"outcome": "failed"}}
    for route in ("review", "resolve", "retry", "dismiss", "cancel"):
        refused = api.post(f"/v1/effects/{own}/{route}", json=bodies.get(route, {}), headers=key)
        assert (refused.status_code, "their own" in refused.text) == (403, True)
    assert api.post("/v1/staff", json={"name": name, "role": "viewer"}).status_code == 400
    assert key["authorization"].removeprefix("Bearer ").encode() not in everything_in(api.store)


def test_a_member_is_revoked_by_any_name_that_was_accepted(api):
    key = staff(api, "viewer", name := f"Billing/{fresh()}")
    api.ok("DELETE", f"/v1/staff/{name}")
    assert api.get("/v1/me", headers=key).status_code == 401
    refused = api.post("/v1/staff", json={"name": "Two\nlines", "role": "viewer"})
    assert (refused.status_code, "one line" in refused.text) == (400, True)


def test_a_hand_off_keeps_its_place_in_the_inbox_while_the_user_writes(api):
    def since():
        with following(api, "/v1/stream") as events:
            items = [each["item"] for each in up_to(events, of_type("ready"))[:-1]]
        return next(each["since"] for each in items if each["id"] == session)

    api.call(session := fresh(), "invoke", tool="person")
    first = since()
    api.call(session, "chat", message="Is anybody there?")
    assert since() == first


@pytest.mark.heavy
def test_signing_out_ends_every_copy_of_the_cookie_and_its_streams(api):
    for key in ({}, staff(api, "viewer")):
        cookie = api.post("/v1/login", headers=key).headers["set-cookie"].partition(";")[0]
        api.cookies.clear()
        copy = NOBODY | {"cookie": cookie}
        with following(api, "/v1/stream", copy) as stream:
            assert api.get("/v1/app", headers=copy | {"origin": ORIGIN}).status_code == 401
            api.ok("DELETE", "/v1/login", headers=copy)
            assert api.get("/v1/app", headers=copy).status_code == 401
            assert "ready" in [event["type"] for event in stream]


@pytest.mark.heavy
def test_a_stream_ends_when_its_token_expires_or_its_key_is_revoked(api):
    api.call(session := fresh(), "invoke", tool="hours")
    key, path = staff(api, "viewer", session), f"/v1/sessions/{session}/stream"
    with (
        following(api, path, user(api, session, ttlSeconds=2)) as own,
        following(api, path, key) as staffs,
    ):
        api.ok("DELETE", f"/v1/staff/{session}")
        assert [event["message"]["content"] for event in (*own, *staffs)] == ["9 to 5"] * 2


def test_a_browser_on_another_origin_is_admitted_only_from_the_list(api):
    asks = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,prefer",
    }
    for origin, is_allowed in ((ORIGIN, True), ("https://evil.example.com", False)):
        page = {"origin": origin}
        answers = [
            api.options("/v1/sessions/s/chat", headers=NOBODY | page | asks),
            api.get("/v1/me", headers=user(api, "u") | page),
            api.post("/v1/guests", headers=NOBODY | page),
        ]
        for each in answers:
            assert (each.is_success, each.headers.get("access-control-allow-origin") == origin) == (
                is_allowed,
            ) * 2
    assert api.get("/v1/me", headers=NOBODY | {"origin": ORIGIN}).headers[
        "access-control-allow-origin"
    ]


def test_a_listed_origin_follows_the_logs_with_a_cookie_and_nothing_else(api):
    cookie = api.post("/v1/login").headers["set-cookie"].partition(";")[0]
    api.cookies.clear()
    page = NOBODY | {"cookie": cookie, "origin": ORIGIN}
    with api.stream("GET", "/notifications/message", headers=page) as logs:
        allowed = [logs.headers[f"access-control-allow-{n}"] for n in ("origin", "credentials")]
        assert (logs.status_code, allowed) == (200, [ORIGIN, "true"])
    assert api.get("/v1/app", headers=page).status_code == 401
    for change in ({"origin": "https://evil.example.com"}, {"cookie": ""}):
        assert api.get("/notifications/message", headers=page | change).status_code == 401


@pytest.mark.heavy
def test_a_providers_keys_rotate_and_an_outage_is_not_a_bad_token(tmp_path, server):
    provider = Provider(server)
    with served(tmp_path, SHOP, **provider.env) as api:

        def status(token):
            return api.get("/v1/me", headers=bearer(token)).status_code

        old = provider.token("u")
        assert [status(old) for _ in range(5)] == [200] * 5
        assert len(server.requests) == 1
        provider.keys.clear()
        provider.add_key("second")
        eventually(lambda: status(provider.token("u", "second")) == 200)
        began, asked = time.monotonic(), len(server.requests)
        assert [status(old) for _ in range(20)] == [401] * 20
        assert len(server.requests) - asked <= (time.monotonic() - began) / 2 + 1
        server.otherwise = whole({}, 500)
        eventually(lambda: status(old) == 503)
        assert status(provider.token("u", "second")) == 200
        assert "admits no guests" in api.post("/v1/guests", headers=NOBODY).text


@pytest.mark.heavy
def test_each_user_and_guest_has_limits(tmp_path):
    limits = {"USER_MAX_STREAMS": "2", "USER_MAX_REQUESTS": "1", "GUESTS_PER_HOUR": "2"}
    limits |= {"GUEST_REQUESTS_PER_MINUTE": "3", "GUESTS": "1", "MAX_REQUESTS": "3"}
    with served(tmp_path, SHOP, **{f"ONCEWARD_{k}": v for k, v in limits.items()}) as api:
        me, other, path = user(api, "u"), user(api, "other"), "/v1/sessions/s/stream"
        with following(api, path, me), following(api, path, me), following(api, path, other):
            refused = api.get(path, headers=me)
            assert (refused.status_code, refused.json()["error"]["code"]) == (429, "RATE_LIMITED")
            assert refused.headers["retry-after"]
            slow = {"tool": "wait", "arguments": {"seconds": 20}}
            with api.stream(
                "POST",
                "/v1/sessions/s/invoke",
                json=slow,
                headers=me | {"accept": "text/event-stream"},
            ):
                assert [api.get("/v1/me", headers=each).status_code for each in (me, other)] == [
                    429,
                    200,
                ]
        eventually(lambda: api.get("/v1/me", headers=me).is_success)
        later = me | {"prefer": "respond-async"}
        assert [invoke(api, later, session=each, **slow).status_code for each in "ab"] == [202, 429]
        api.ok("POST", "/v1/sessions/a/cancel", headers=me)
        guests = [api.post("/v1/guests", headers=NOBODY) for _ in range(3)]
        assert [each.status_code for each in guests] == [200, 200, 429]
        guest = bearer(guests[0].json()["token"])
        assert [api.get("/v1/me", headers=guest).status_code for _ in range(4)] == [200] * 3 + [429]


@pytest.mark.heavy
def test_a_server_with_no_key_knows_tokens_and_personal_keys(tmp_path):
    with served(tmp_path, SHOP, key=None, ONCEWARD_ALLOWED_ORIGINS=ORIGIN) as api:
        added = onceward("staff", "add", "Sam", "--role", "support", "--app", SHOP, cwd=tmp_path)
        sam, me, page = bearer(added.stdout.strip()), user(api, "u"), {"origin": ORIGIN}
        asking = {}, bearer("sk-any"), sam, me, me | page
        kinds = [api.ok("GET", "/v1/me", headers=each)["kind"] for each in asking]
        assert kinds == ["service", "service", "support", "user", "user"]
        assert api.get("/v1/me", headers=page).status_code == 401
        assert "support  Sam" in onceward("staff", "list", "--app", "Shop", cwd=tmp_path).stdout
        assert onceward("staff", "revoke", "Sam", "--app", "Shop", cwd=tmp_path).returncode == 0
        assert api.get("/v1/me", headers=sam).status_code == 401


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"ONCEWARD_USER_JWKS_URL": "https://id.example.com"}, "Set all of"),
        (
            dict.fromkeys(
                ["ONCEWARD_USER_JWKS_URL", "ONCEWARD_USER_ISSUER", "ONCEWARD_USER_AUDIENCE"],
                "http://id.example.com",
            ),
            "https",
        ),
        ({"ONCEWARD_ALLOWED_ORIGINS": "shop.example.com"}, "not an origin"),
        ({"ONCEWARD_GUESTS": "maybe"}, "true or false"),
        ({"ONCEWARD_USER_MAX_STREAMS": "0"}, "above zero"),
    ],
)
def test_a_wrong_variable_is_named(env, message):
    with pytest.raises(OncewardError, match=message):
        AccessSettings.from_env(env)
