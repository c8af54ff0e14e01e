"""What customers and staff have done before a test looks at a screen."""

from pathlib import Path

from tests.support.programs import ROOT

DESK = ROOT / "tests/support/desk_app.py"
OUTAGE = "ERR_CONNECTION", "ERR_INCOMPLETE_CHUNKED_ENCODING", "ERR_EMPTY_RESPONSE"


def sent():
    return Path("sent.txt").read_text().split() if Path("sent.txt").exists() else []


def pay(api, user, to, amount=5):
    """Have a user approve a payment, and return its effect's id."""
    asked = api.call(user, "invoke", tool="send_money", arguments={"to": to, "amount": amount})
    api.call(user, "confirm", confirmationId=asked["confirmation"]["id"])
    return asked["confirmation"]["id"]


def effects(api):
    return api.ok("GET", "/v1/effects")["items"][::-1]


def member(api, name, role):
    return api.ok("POST", "/v1/staff", {"name": name, "role": role})["key"]
