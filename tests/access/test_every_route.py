"""Every route of the server's own table, crossed with every kind of principal."""

import asyncio
import hmac
import time
from functools import cached_property

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi.routing import iter_route_contexts

from onceward import Ledger
from onceward.mcp import calls
from onceward.server.access.principals import ADMITS
from onceward.server.access.tokens import OwnTokens
from onceward.server.app import Service
from onceward.server.ledger import LedgerService
from tests.access.helpers import approve, bearer, staff, user
from tests.access.shop_app import app
from tests.support.serving import KEY, execution, fresh
from tests.support.stores import query

CUSTOMERS = {"user", "guest"}
ADMINS = {"admin"}
REVIEWERS = {"reviewer"} | ADMINS
SUPPORT = {"support"} | REVIEWERS
STAFF = {"viewer"} | SUPPORT
ANYONE = {"anonymous"} | CUSTOMERS | STAFF
PRIVATE = "private-words"
MCP_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}}
MCP_HELLO |= {"clientInfo": {"name": "test", "version": "1"}}


class Things:
    """What one user owns. Each thing is made when a request first needs it."""

    def __init__(self, api, owner):
        self._api, self.owner = api, owner

    def call(self, name, **body):
        return self._api.call(self.session, name, userId=self.owner, **body)

    def effect(self, tool):
        return approve(self._api, self.session, tool, self.owner, order=f"{PRIVATE} {fresh()}")

    @cached_property
    def session(self):
        self._api.call(id := fresh(), "chat", userId=self.owner, message=PRIVATE)
        return id

    @cached_property
    def identity(self):
        return {"sessionIdentity": [{"type": "sessionId", "value": self.session}]}

    def proposal(self):
        return self.call("invoke", tool="ship", arguments={"order": fresh()})["confirmation"]["id"]

    def conflict(self):
        id = self.effect("ship")
        ref = self._api.ok("GET", f"/v1/effects/{id}")["ref"]
        for outcome in ("failed", "succeeded"):
            self._api.ok(
                "POST", "/v1/effects/complete", {"tool": "ship", "ref": ref, "outcome": outcome}
            )
        return id

    def run(self):
        body = execution("", PRIVATE) | self.identity
        return self._api.ok("POST", "/runs/execute", body)["sessionInfo"]["runId"]

    def member(self):
        return self._api.ok("POST", "/v1/staff", {"name": fresh(), "role": "viewer"})["id"]


def in_session(body=None, **options):
    return lambda own: ({"session_id": own.session}, {"json": body, **options})


def on_effect(make, body=None):
    return lambda own: ({"effect_id": make(own)}, {"json": body})


def held(own):
    return own.effect("refund")


def plain(body=None, **names):
    return lambda _: (names, {"json": body})


def with_body(make, **options):
    return lambda own: ({}, {"json": make(own), **options})


SAID = [{"role": "user", "content": "hours"}]
S, E = "/v1/sessions/{session_id}", "/v1/effects/{effect_id}"
NAMED = "named"  # A service must say who acts. Staff must not need to.

# For each route: whom it admits besides a service, a request, its status, and another user's.
INTENDED = {
    f"POST {S}/chat": (CUSTOMERS, in_session({"message": "hours"}), 200, "AUTH_REJECTED"),
    f"POST {S}/invoke": (CUSTOMERS, in_session({"tool": "hours"}), 200, "AUTH_REJECTED"),
    f"POST {S}/select": (
        CUSTOMERS,
        in_session({"selectionId": "s", "choice": "c"}),
        200,
        "AUTH_REJECTED",
    ),
    f"POST {S}/confirm": (
        CUSTOMERS,
        lambda own: in_session({"confirmationId": own.proposal()})(own),
        200,
        "AUTH_REJECTED",
    ),
    f"POST {S}/cancel": (CUSTOMERS, in_session({}), 200, "AUTH_REJECTED"),
    f"GET {S}": (CUSTOMERS | STAFF, in_session(), 200, 403),
    f"GET {S}/stream": (CUSTOMERS | STAFF, in_session(), 200, 403),
    # This app does not let users delete.
    f"DELETE {S}": (CUSTOMERS | ADMINS, in_session(), {"user": 403, "guest": 403, "": 204}, 403),
    # An upload belongs to its sender, who cannot attach it in another user's session.
    f"POST {S}/attachments": (CUSTOMERS, in_session(files={"files": ("a.txt", b"a")}), 200, 200),
    f"GET {S}/events": (STAFF, in_session(), 200, 403),
    f"POST {S}/post": (SUPPORT, in_session({"text": "Hello", NAMED: "author"}), 204, 403),
    f"POST {S}/release": (SUPPORT, in_session(), 204, 403),
    f"POST {S}/erase": (ADMINS, plain(session_id="nobodys"), 204, 403),
    "GET /v1/sessions": (CUSTOMERS | STAFF, lambda own: ({"": own.session}, {}), 200, 200),
    "GET /v1/app": (STAFF, plain(), 200, 403),
    "GET /v1/about": (CUSTOMERS | STAFF, plain(), 200, 200),
    "GET /v1/effects/counts": (
        STAFF,
        lambda _: ({}, {"params": {"since": "2030-01-01T00:00:00Z"}}),
        200,
        403,
    ),
    "POST /v1/inbox/{key}/owner": (
        SUPPORT,
        plain({"owner": None}, key=f"hand_off-{'0' * 24}"),
        204,
        403,
    ),
    "GET /v1/tools": (CUSTOMERS | STAFF, plain(), 200, 200),
    "GET /v1/memory/{store}": (
        STAFF,
        lambda own: ({"store": "seen"}, {"params": {"userId": own.owner}}),
        200,
        403,
    ),
    "DELETE /v1/users/{user_id:path}": (ADMINS, plain(user_id="gone"), 204, 403),
    "GET /v1/effects": (CUSTOMERS | STAFF, on_effect(held), 200, 200),
    "GET /v1/effects/inbox": (STAFF, plain(), 200, 403),
    "POST /v1/effects/complete": (
        set(),
        plain({"tool": "ship", "ref": "r", "outcome": "failed"}),
        200,
        403,
    ),
    f"GET {E}": (CUSTOMERS | STAFF, on_effect(held), 200, 403),
    f"GET {E}/audit": (STAFF, on_effect(held), 200, 403),
    f"POST {E}/review": (
        REVIEWERS,
        on_effect(held, {"approve": True, NAMED: "reviewerId"}),
        200,
        403,
    ),
    f"POST {E}/resolve": (
        REVIEWERS,
        on_effect(lambda o: o.effect("crash"), {"outcome": "succeeded"}),
        200,
        403,
    ),
    f"POST {E}/retry": (REVIEWERS, on_effect(lambda own: own.effect("parcel"), {}), 200, 403),
    f"POST {E}/dismiss": (REVIEWERS, on_effect(Things.conflict, {}), 204, 403),
    f"POST {E}/cancel": (CUSTOMERS | REVIEWERS, on_effect(held, {}), 200, 403),
    "GET /v1/audit": (STAFF, plain(), 200, 403),
    "GET /v1/stream": (STAFF, plain(), 200, 403),
    "POST /v1/tokens": (set(), plain({"userId": "anyone"}), 200, 403),
    "POST /v1/guests": ({"anonymous", "guest"}, plain(), 200, 403),
    "GET /v1/me": (CUSTOMERS | STAFF, plain(), 200, 200),
    "POST /v1/staff": (ADMINS, with_body(lambda _: {"name": fresh(), "role": "viewer"}), 200, 403),
    "GET /v1/staff": (ADMINS, plain(), 200, 403),
    "DELETE /v1/staff/{member:path}": (
        ADMINS,
        lambda own: ({"member": own.member()}, {}),
        204,
        403,
    ),
    "POST /v1/login": (STAFF, plain(), 204, 403),
    "DELETE /v1/login": (STAFF, plain(), 204, 403),
    "POST /attachments/upload": (
        CUSTOMERS,
        lambda own: (
            {},
            {"files": {"file": ("a.txt", b"a")}, "data": {"userReference": own.owner}},
        ),
        200,
        403,
    ),
    "POST /runs/execute": (
        CUSTOMERS,
        with_body(lambda o: execution("", "hours") | o.identity),
        200,
        403,
    ),
    "POST /runs/{run_id}/status": (
        CUSTOMERS | STAFF,
        lambda own: ({"run_id": own.run()}, {}),
        200,
        404,
    ),
    "POST /sessions": (CUSTOMERS, with_body(lambda own: own.identity), 200, 403),
    "POST /sessions/terminate": (
        CUSTOMERS,
        with_body(lambda own: own.identity),
        {"user": 403, "guest": 403, "": 200},
        403,
    ),
    "GET /v1/models": (CUSTOMERS | STAFF, plain(), 200, 200),
    "POST /v1/chat/completions": (
        CUSTOMERS,
        lambda o: ({}, {"json": {"messages": SAID}, "headers": {"x-session-id": o.session}}),
        200,
        403,
    ),
    "POST /ag-ui": (
        CUSTOMERS,
        with_body(lambda own: {"threadId": own.session, "runId": fresh(), "messages": SAID}),
        200,
        "AUTH_REJECTED",
    ),
    "POST /mcp": (
        CUSTOMERS,
        plain({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": MCP_HELLO}),
        200,
        200,
    ),
    # These name no MCP session, so the transport that they reach refuses them.
    "GET /mcp": (CUSTOMERS, plain(), 400, 400),
    "DELETE /mcp": (CUSTOMERS, plain(), 400, 400),
    "POST /messages/": (CUSTOMERS, plain({}), 400, 400),
    "GET /sse": (CUSTOMERS, plain(), 200, 200),
    "GET /notifications/message": (STAFF, plain(), 200, 403),
    "GET /metrics": (STAFF, plain(), 200, 403),
    "GET /openapi.json": (STAFF, plain(), 200, 403),
    "GET /healthz": (ANYONE, plain(), 200, 200),
    "GET /readyz": (ANYONE, plain(), 200, 200),
    "GET /": (ANYONE, plain(), 200, 200),
    "GET /console/site.json": (ANYONE, plain(), 200, 200),
    "GET /console/{name:path}": (ANYONE, plain(name="staff/main.js"), 200, 200),
    "GET /console/v-{version}/{name:path}": (ANYONE, plain(version="1", name="icon.svg"), 200, 200),
    "GET /widget.js": (ANYONE, plain(), 200, 200),
}


def table_of(site):
    """Return whom each of a site's routes says that it admits. None if it says nothing."""
    table = {}
    for route in iter_route_contexts(site.routes):
        extra = getattr(route, "openapi_extra", None) or {}
        stated = extra.get(ADMITS) or getattr(route.endpoint, "admits", None)
        for method in route.methods - {"HEAD"}:
            table[f"{method} {route.path}"] = stated and set(stated) - {"service"}
    return table


async def test_every_route_states_whom_it_admits_as_intended():
    async with app.open(database="sqlite://") as runtime:
        service = Service(runtime, [calls.mount])
        async with service.running():
            assert table_of(service.app) == {route: each[0] for route, each in INTENDED.items()}
        alone = table_of(LedgerService(runtime.ledger, KEY, {}).app)
        assert alone == {route: INTENDED[route][0] for route in alone}


@pytest.fixture(scope="module")
def valid(_shop, provider):
    """Each principal's kind, its headers, and the user whose things it is asked about."""
    api, guest = _shop, _shop.ok("POST", "/v1/guests", headers={"x-api-key": ""})
    return {
        "the service": ("service", {}, "u1"),
        "a user": ("user", user(api, "u1"), "u1"),
        "a provider's user": ("user", bearer(provider.token("u2")), "u2"),
        "a guest": ("guest", bearer(guest["token"]), guest["userId"]),
        "another user": ("user", user(api, "stranger"), "u1"),
        **{role: (role, staff(api, role), "u1") for role in sorted(STAFF)},
    }


@pytest.fixture(scope="module")
def invalid(_shop, provider):

    async def token_of(app, environment):
        opened = Ledger.open(_shop.store, app=app, environment=environment, worker=False)
        async with opened as ledger:
            return (await OwnTokens(ledger.internal.resources, KEY).issue("u1", 3600, {}))[0]

    api, revoked = _shop, _shop.ok("POST", "/v1/staff", {"name": "Gone", "role": "admin"})
    api.ok("DELETE", f"/v1/staff/{revoked['id']}")
    real = api.ok("POST", "/v1/tokens", {"userId": "u1"})["token"]
    claims = jwt.decode(real, options={"verify_signature": False})
    [(salt,)] = query(api.store, "SELECT salt FROM onceward_salts")
    key = hmac.digest(salt.encode(), KEY.encode(), "sha256")
    assert jwt.encode(claims, key) == real
    return {
        "a wrong key": "wrong",
        "a revoked key": revoked["key"],
        "an expired token": jwt.encode(claims | {"exp": time.time() - 1}, key),
        "a token for another audience": jwt.encode(claims | {"aud": "other"}, key),
        "an unsigned token": jwt.encode(claims, None, "none"),
        "a token that is signed with the salt alone": jwt.encode(claims, salt),
        "another app's token": asyncio.run(token_of("Other", "local")),
        "another environment's token": asyncio.run(token_of("Shop", "staging")),
        "a provider's expired token": provider.token("u1", exp=time.time() - 1),
        "a provider's endless token": provider.token("u1", exp=None),
        "a provider's unsigned token": provider.token("u1", algorithm="none"),
        "a provider's token for another audience": provider.token("u1", aud="other"),
        "another issuer's token": provider.token("u1", iss="https://other.example.com/"),
        "a token with a shared secret": provider.token("u1", key="k" * 32, algorithm="HS256"),
        "a stranger's signature": provider.token("u1", key=ec.generate_private_key(ec.SECP256R1())),
        "a provider's token for a guest": provider.token("onceward-guest-1"),
    }


def ask(api, route, request, headers, as_user=None):
    """Return a request's status, and its text unless that is a stream with no end."""
    (method, path), (names, options) = route.replace(":path", "").split(), request
    headers = headers | options.get("headers", {})
    if path == "/mcp":
        headers |= {"accept": "application/json, text/event-stream"}
    if body := options.get("json"):
        field = (body := dict(body)).pop(NAMED, None)
        body |= {field: "Sam"} if field and as_user else {}
    if as_user:  # A service says which user it speaks for.
        headers |= {"x-user-id": as_user}
        if path.rpartition("/")[2] in ("chat", "invoke", "select", "confirm", "cancel"):
            body = body | {"userId": as_user}
    options = options | {"json": body, "headers": headers}
    with api.stream(method, path.format(**names), **options) as response:
        api.cookies.clear()
        is_endless = method == "GET" and "event-stream" in response.headers.get("content-type", "")
        return response.status_code, "" if is_endless else response.read().decode()


@pytest.mark.parametrize("route", INTENDED)
def test_each_principal_gets_the_intended_answer(api, valid, invalid, route):
    admitted, make, status, for_another = INTENDED[route]
    own = Things(api, "u1")
    request = make(own)
    for name, credential in invalid.items():
        assert ask(api, route, request, bearer(credential))[0] == (
            200 if admitted == ANYONE else 401
        ), name
    nobody = ask(api, route, request, {"x-api-key": ""})[0]
    assert nobody == (status if "anonymous" in admitted else 401)

    for name, (kind, headers, owner) in valid.items():
        is_admitted = kind == "service" or kind in admitted
        if name == "another user":
            found, text = ask(api, route, make(own := Things(api, owner)), headers)
            assert found == for_another or (found == 200 and for_another in text), text
            assert PRIVATE not in text
            assert own.session not in text or for_another == "AUTH_REJECTED"
        elif is_admitted:
            asked = make(Things(api, owner))
            found, text = ask(api, route, asked, headers, owner if kind == "service" else None)
            wanted = status.get(kind, status[""]) if isinstance(status, dict) else status
            assert found == wanted, (name, text)
            assert (
                found != 200 or "AUTH_REJECTED" not in text or route.endswith(("metrics", "json"))
            ), name
        else:
            assert ask(api, route, request, headers)[0] == 403, name
