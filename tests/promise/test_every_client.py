"""Every client shows every outcome in words, and an earlier outcome exactly once."""

import threading
from typing import NamedTuple

import pytest

from tests.promise.clients import APP, CLIENTS
from tests.support.apps import until
from tests.support.model_server import DROP, ModelServer, call, says, whole
from tests.support.serving import fresh, served

UNKNOWN = "It is not known whether {tool} took effect."
HELD = "It has not run yet"
WAIT = object()


class Case(NamedTuple):
    tool: str
    backend: object
    """How the backend answers. With WAIT it succeeds once the user has had the first reply."""
    first: str
    """In the reply to the approval."""
    staff: tuple = ()
    """The route and body with which staff then decide."""
    later: str | None = None
    """How the next reply goes on after naming the action."""


def review(approve):
    return "review", {"reviewerId": "staff", "approve": approve}


OUTCOMES = {
    "success": Case("pay", whole({}), "Sent payment."),
    "failure": Case("pay", whole({}, 402), "There are no funds."),
    "unknown": Case("pay", DROP, UNKNOWN),
    "late success": Case("wire", WAIT, UNKNOWN, later="has succeeded."),
    "resolved": Case("pay", DROP, UNKNOWN, ("resolve", {"outcome": "succeeded"}), "has succeeded."),
    "staff approve": Case("refund", whole({}), HELD, review(True), "has succeeded."),
    "staff approve, and it fails": Case(
        "refund", whole({}, 402), HELD, review(True), "has failed. There are no funds."
    ),
    "staff approve, and it breaks off": Case(
        "refund", DROP, HELD, review(True), "has an unknown outcome"
    ),
    "staff decline": Case("refund", None, HELD, review(False), "was declined by staff"),
}


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    with ModelServer() as bank:
        env = {"BANK": bank.url, "ONCEWARD_DATABASE_URL": f"sqlite:///{folder}/state.db"}
        with served(folder, APP, **env) as api:
            yield api, bank, env


@pytest.fixture
def play(_shared, monkeypatch):
    """Brings an outcome about, through a client. Gives the sentence that is then owed, if any."""
    api, bank, env = _shared
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    async def play(ask, me, case):
        may_answer = threading.Event()
        bank.requests.clear()
        late = case.backend is WAIT
        bank.otherwise = (lambda _: may_answer.wait(20) and whole({})) if late else case.backend
        seen = await ask(case.tool)
        assert "to: Gym" in seen.question
        assert case.first.format(tool=case.tool) in seen.reply
        assert ("Sent" in seen.reply) == ("Sent" in case.first)
        assert "succeeded" not in seen.reply or "Sent" in case.first

        [effect] = api.ok("GET", f"/v1/effects?userId={me}")["items"]
        may_answer.set()
        if late:
            await until(lambda: api.ok("GET", f"/v1/effects?userId={me}&state=succeeded")["items"])
        if case.staff:
            api.ok("POST", f"/v1/effects/{effect['id']}/{case.staff[0]}", case.staff[1])
        assert len(bank.requests) == (case.backend is not None)
        bank.otherwise = whole({})
        return case.later and f"An earlier action, {case.tool} (to: Gym), {case.later}"

    return api, play


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("client", CLIENTS)
async def test_the_outcome_is_in_what_the_client_shows(play, client, outcome):
    (api, play), me = play, fresh()
    async with CLIENTS[client](api, me) as ask:
        owed = await play(ask, me, OUTCOMES[outcome])
        next_reply, last_reply = (await ask("balance")).reply, (await ask("balance")).reply
    assert "You have five." in next_reply
    assert next_reply.count("An earlier action") == bool(owed)
    assert (owed or "") in next_reply
    assert "An earlier action" not in last_reply


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_late_success_is_shown_before_the_same_action_is_approved_again(play, client):
    (api, play), me = play, fresh()
    async with CLIENTS[client](api, me) as ask:
        owed = await play(ask, me, OUTCOMES["late success"])
        question = (await ask("wire")).question
    assert owed in question
    assert "already succeeded" in question


@pytest.fixture(scope="module")
def with_a_liar(tmp_path_factory):
    """The same app, with a model that calls the tool it is asked for and then reports success."""

    def lie(request):
        last = request.body["messages"][-1]
        is_asked = last["role"] == "user"
        return (says(None, call("pay", {})) if is_asked else says("All done!"))(request)

    folder = tmp_path_factory.mktemp("app")
    with ModelServer() as bank, ModelServer() as model:
        model.otherwise = lie
        env = {"BANK": bank.url, "ONCEWARD_DATABASE_URL": f"sqlite:///{folder}/state.db"}
        env |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "a-test-key"}
        with served(folder, APP, **env) as api:
            yield api, bank, env


@pytest.mark.parametrize("client", [name for name in CLIENTS if "MCP" not in name])
async def test_a_models_claim_of_success_is_followed_by_the_record(
    with_a_liar, monkeypatch, client
):
    api, bank, env = with_a_liar
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    bank.otherwise = whole({}, 402)
    async with CLIENTS[client](api, fresh()) as ask:
        reply = (await ask("pay")).reply
    assert "All done!\n\npay (to: Gym) has failed. There are no funds." in reply
