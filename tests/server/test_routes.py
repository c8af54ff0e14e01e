import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import documents
from tests.support.model_server import DROP
from tests.support.programs import ROOT, program
from tests.support.serving import KEY, Api, fresh, served


@pytest.mark.heavy
def test_a_conversation_through_each_pause(api, sent):
    me = fresh()
    options = api.call(me, "chat", message="freeze")
    asked = api.call(me, "select", selectionId=options["selection"]["id"], choice="credit")
    assert api.ok("GET", f"/v1/sessions/{me}")["pending"]["confirmation"] == asked["confirmation"]
    with ThreadPoolExecutor() as pool:
        given = {"confirmationId": asked["confirmation"]["id"]}
        results = list(pool.map(lambda _: api.call(me, "confirm", **given), range(5)))
    assert [result["message"] for result in results] == ["Sent credit."] * 5
    assert len(sent.requests) == 1
    assert api.call(me, "invoke", tool="nope")["error"]["code"] == "TOOL_NOT_FOUND"
    assert api.get(f"/v1/sessions/{me}?userId=other").status_code == 403
    api.ok("DELETE", f"/v1/sessions/{me}")
    assert api.ok("GET", f"/v1/sessions/{me}")["messages"] == []
    assert api.ok("POST", f"/v1/sessions/{me}/cancel")["status"] == "completed"


def test_an_idempotency_key_is_the_request_id(api, sent):
    path, options = f"/v1/sessions/{fresh()}/invoke", {"headers": {"Idempotency-Key": "k1"}}
    first, again = (api.ok("POST", path, {"tool": "tip"}, **options) for _ in range(2))
    assert (first["requestId"], again["replayed"], len(sent.requests)) == ("k1", True, 1)


def test_a_stream_and_the_log_stream(api):
    me = fresh()
    with api.stream("GET", f"/notifications/message?sessionId={me}") as logs:
        lines = logs.iter_lines()
        next(lines)
        api.call(fresh(), "invoke", tool="balance")
        events = api.events(f"/v1/sessions/{me}/chat", {"message": "balance", "userId": me})
        name, data = next(filter(None, lines)), json.loads(next(lines)[6:])
    kinds = ["thought", "tool_started", "log", "log", "tool_finished", "draft", "retracted"]
    assert [event["type"] for event in events] == [*kinds, "text", "result"]
    assert events[-1]["result"]["data"]["host"] == api.url
    assert name == "event: notification/message"
    assert (data["logger"], data["level"], data["userId"]) == ("Bank", "DEBUG", me)


def test_an_upload(api):
    me = fresh()
    path = f"/v1/sessions/{me}/attachments?userId={me}"
    files = [("files", ("big.png", documents.PNG + bytes(2_000_000)))]
    [upload] = api.ok("POST", path, files=files)
    assert api.call(me, "chat", message="balance", attachments=[upload["id"]])["error"] is None
    refused = api.post(path, files=[("files", ("a.exe", b"MZ"))])
    assert (refused.status_code, refused.json()["error"]["details"]) == (
        400,
        {"limit": "supportedTypes"},
    )


def test_what_an_operator_can_see(api):
    me = fresh()
    api.call(me, "chat", message="balance")
    assert [agent["name"] for agent in api.ok("GET", "/v1/app")["agents"]] == ["Router", "Teller"]
    tools = {tool["name"]: tool for tool in api.ok("GET", "/v1/tools")}
    assert ("cards" in tools, tools["freeze"]["inputSchema"]["properties"]) == (False, {})
    assert api.ok("GET", f"/v1/memory/seen?userId={me}") == {"data": {"balance": True}}
    assert api.ok("GET", f"/v1/memory/seen?sessionId={me}") == {"data": {"balance": True}}
    timeline = api.ok("GET", f"/v1/sessions/{me}/events")
    assert " ".join(step["type"] for step in timeline["items"]) == (
        "turn user orchestrator agent model tool model orchestrator result"
    )
    assert [entry["message"] for entry in timeline["logs"]] == ["Looking", "It is low"]
    assert 'onceward_tool_calls_total{state="succeeded",tool="balance"}' in api.get("/metrics").text


@pytest.mark.parametrize("path", ["/v1/sessions", "/v1/effects"])
def test_lists_are_paged(api, sent, path):
    user = f"a/{fresh()}"
    for _ in range(5):
        api.call(fresh(), "invoke", tool="tip", userId=user)
    pages = [api.ok("GET", path, params={"userId": user, "limit": 2})]
    while cursor := pages[-1]["next"]:
        pages.append(api.ok("GET", path, params={"userId": user, "limit": 2, "cursor": cursor}))
    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert len({item["id"] for page in pages for item in page["items"]}) == 5
    api.ok("DELETE", f"/v1/users/{user}")
    assert api.ok("GET", path, params={"userId": user})["items"] == []


def test_what_an_operator_can_do(api, sent):
    me = fresh()
    sent.reply(DROP)
    [lost] = api.call(me, "invoke", tool="tip")["effects"]
    assert re.search(r'open_effects\{state="unknown"\} [1-9]', api.get("/metrics").text)
    assert (
        api.post(f"/v1/effects/{lost['id']}/resolve", json={"outcome": "failed"}).status_code == 409
    )
    assert api.ok("POST", f"/v1/effects/{lost['id']}/resolve", {"outcome": "succeeded"})["resolved"]

    id = api.call(me, "invoke", tool="refund")["confirmation"]["id"]
    api.call(me, "confirm", confirmationId=id)
    assert api.ok("GET", f"/v1/effects?state=awaiting_review&userId={me}")["items"][0]["id"] == id
    verdict = {"reviewerId": "staff", "approve": True}
    assert api.ok("POST", f"/v1/effects/{id}/review", verdict)["data"] == "Sent refund."

    api.call(me, "invoke", tool="person")
    assert api.ok("GET", "/v1/sessions?handedOff=true")["items"][0]["id"] == me
    api.ok("POST", f"/v1/sessions/{me}/post", {"author": "Support", "text": "Hello"})
    api.ok("POST", f"/v1/sessions/{me}/release")
    assert api.ok("GET", f"/v1/sessions?handedOff=true&userId={me}")["items"] == []


def test_every_route_but_the_public_ones_needs_the_key(api):
    documented = api.ok("GET", "/openapi.json")["paths"]
    routes = [
        (m, path, op.get("security")) for path, ops in documented.items() for m, op in ops.items()
    ]
    others = (
        "/mcp",
        "/sse",
        "/messages/",
        "/openapi.json",
        "/not/yet/written",
        "/healthz/../metrics",
    )
    routes += [(method, path, None) for path in others for method in ("get", "post")]
    assert sorted(path for _, path, security in routes if security == []) == ["/healthz", "/readyz"]
    with Api(api.url, None) as stranger:
        for method, path, security in routes:
            for headers in ({}, {"x-api-key": "wrong"}, {"authorization": f"Bearer {KEY}x"}):
                response = stranger.request(method, re.sub("{.*?}", "x", path), headers=headers)
                assert response.status_code == (200 if security == [] else 401), path


def test_a_key_can_be_traded_for_a_cookie(api):
    with Api(api.url, None) as browser:
        login = browser.post("/v1/login", headers={"authorization": f"Bearer {KEY}"})
        assert re.search("HttpOnly.*SameSite=strict", cookie := login.headers["set-cookie"])
        assert KEY not in cookie
        assert browser.get("/v1/app").status_code == 200
        assert browser.get("/v1/app", headers={"origin": "http://127.0.0.1:1"}).status_code == 401
        browser.delete("/v1/login")
        assert browser.get("/v1/app").status_code == 401


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b'{"message": "%s"}' % (b"x" * 2**20), 413, "Too Large"),
        (iter([b" " * 2**19] * 3), 413, "Too Large"),
        (b'{"message": "x", "context": %s1%s}' % (b'{"a":' * 70, b"}" * 70), 400, "64 deep"),
        (b"[" * 500_000, 400, "not JSON"),
        (b'{"message": "\\ud800"}', 400, "not JSON"),
        (b'{"mesage": "x"}', 422, "body.mesage"),
    ],
    ids=range(6),
)
def test_a_bad_body_is_refused(api, content, status, words):
    with Api(api.url) as once:
        response = once.post(
            "/v1/sessions/s/chat", content=content, headers={"content-type": "application/json"}
        )
    assert response.status_code == status
    assert words in response.text


@pytest.mark.heavy
def test_a_keyless_server_and_the_walk_through(tmp_path):
    with served(tmp_path, ROOT / "examples/retail", key=None) as api:
        for headers in (
            {"origin": "https://example.com"},
            {"origin": "null"},
            {"host": "example.com"},
        ):
            for path in ("/v1/app", "/mcp"):
                assert api.get(path, headers=headers).status_code == 403
        assert api.get("/v1/app", headers={"origin": api.url}).status_code == 200

        program("curl"), program("jq")
        pages = ((ROOT / "docs" / name).read_text() for name in ("serving.md", "access.md"))
        script = "".join(re.findall(r"```bash\n(.*?)```", page, re.S)[0] for page in pages)
        script = script.replace("http://127.0.0.1:8080", api.url)
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True)
        assert done.stdout.splitlines() == re.findall("# > (.*)", script)
