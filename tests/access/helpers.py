"""Credentials, an identity provider, and a reader of server-sent events."""

import json
import time
from contextlib import contextmanager
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.model_server import whole
from tests.support.serving import fresh

SHOP = Path(__file__).with_name("shop_app.py")
ISSUER, AUDIENCE, ORIGIN = "https://id.example.com/", "shop", "https://shop.example.com"


def bearer(credential):
    """Headers that replace a client's own key."""
    return {"x-api-key": "", "authorization": f"Bearer {credential}"}


def user(api, user_id, **more):
    return bearer(api.ok("POST", "/v1/tokens", {"userId": user_id, **more})["token"])


def staff(api, role, name=None, **more):
    return bearer(
        api.ok("POST", "/v1/staff", {"name": name or fresh(), "role": role, **more})["key"]
    )


def approve(api, session, tool, user_id=None, **arguments):
    """Propose and approve an action with the service's key, and return its id."""
    who = {"userId": user_id or session}
    asked = api.call(session, "invoke", tool=tool, arguments=arguments, **who)["confirmation"]
    api.call(session, "confirm", confirmationId=asked["id"], **who)
    return asked["id"]


class Provider:
    """A team's identity provider, whose keys `server` publishes."""

    def __init__(self, server):
        self.server, self.keys = server, {}
        self.add_key("first")
        server.otherwise = lambda _: whole({"keys": [self._public(id) for id in self.keys]})
        self.env = {"ONCEWARD_USER_JWKS_URL": server.url, "ONCEWARD_USER_ISSUER": ISSUER}
        self.env |= {"ONCEWARD_USER_AUDIENCE": AUDIENCE}

    def add_key(self, id):
        self.keys[id] = ec.generate_private_key(ec.SECP256R1())

    def token(self, sub, kid="first", key=None, algorithm="ES256", **claims):
        claims = {"sub": sub, "iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 3600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[kid]
        return jwt.encode(claims, key, algorithm, {"kid": kid})

    def _public(self, id):
        return jwt.algorithms.ECAlgorithm.to_jwk(self.keys[id].public_key(), True) | {"kid": id}


@contextmanager
def following(api, path, headers=None, after=None):
    """Yield the events of a stream. Each is its data, whose `id` is checked against the frame's."""
    headers = (headers or {}) | ({"last-event-id": after} if after else {})
    with api.stream("GET", path, headers=headers, timeout=30) as response:
        assert response.status_code == 200, response.read()
        yield _events(response.iter_lines(), is_resumable="/sessions/" in path)


def _events(lines, is_resumable):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            event = json.loads(fields["data"])
            assert not is_resumable or (event["type"], event.get("id")) == (
                fields["event"],
                fields.get("id"),
            )
            yield event
        if not line:
            fields = {}


def up_to(events, is_last):
    """Return the events up to and including the first that `is_last` accepts."""
    seen = []
    for event in events:
        seen.append(event)
        if is_last(event):
            return seen
    raise AssertionError(f"The stream ended after {seen}")


def moved_to(state):
    return lambda event: event.get("effect", {}).get("state") == state


def of_type(name):
    return lambda event: event["type"] == name
