"""Calls, real crashes and clock jumps in any order, against what must always hold."""

import asyncio
import uuid
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from agent_runtime import AgentRuntimeError
from tests.faults.worker import TOOLS, Fate, Worker, World
from tests.support.model_server import DROP, ModelServer, whole
from tests.support.stores import query

pytestmark = pytest.mark.heavy

SESSIONS = st.sampled_from(["s1", "s2"])
CRASHES = st.none() | st.integers(1, 12)
WISHES = st.lists(
    st.sampled_from([f"{tool}:{tool}{n}" for tool in TOOLS for n in "12"]), max_size=2
)
EXPECTED = (None, "CONFIRMATION_STALE", "TOOL_EXECUTION_UNCERTAIN", "TOOL_FAILED", "INPUT_INVALID")


class Machine(RuleBasedStateMachine):
    """No rule has a precondition. Hypothesis needs those to repeat exactly, and what a kill leaves
    behind depends on how far the background worker had got."""

    def __init__(self, store):
        super().__init__()
        self.backend, self.loop = ModelServer(), asyncio.Runner()
        self.backend.otherwise = whole({})
        self.world = World(store, self.backend.url, lease_ms=60_000)
        self.runtime = self.loop.run(self.world.runtime())
        self.asked, self.approved, self.told = [], set(), set()
        self.undeclared = {}
        """The id of each call with no declared effect, by key. Its record goes with its session."""

    def call(self, method, crash=None, **given):
        given["user_id"] = "u1"
        if crash is None:
            results = [self.loop.run(getattr(self.runtime, method)(**given)).to_dict()]
        else:
            with Worker(self.world, [(method, given)], Fate("kill", crash)) as worker:
                results = [] if isinstance(heard := worker.hear(), str) else heard
            end_sends = "UPDATE onceward_ledger SET lease_until = 1 WHERE lease_until > 0"
            query(self.world.store, end_sends)
            # A lease of 1 is left from an earlier crash, perhaps in the other session.
            had_lease = query(
                self.world.store,
                "UPDATE onceward_sessions SET lease_until = 1 WHERE lease_until > 1 RETURNING 1",
            )
            if crash > 1 and not had_lease:  # The first step comes before any lease.
                # It died after its last commit, so its result was lost like any other reply.
                self.told |= {(effect.id, effect.state) for effect in self.effects()}
        for result in results:
            assert (result["error"] or {}).get("code") in EXPECTED, result
            assert not result["meta"]["modelError"], result
            self.told |= {(effect["id"], effect["state"]) for effect in result["effects"]}
            if result["confirmation"]:
                self.asked.append((result["sessionId"], result["confirmation"]["id"]))

    def effects(self, state=None):
        return self.loop.run(self.runtime.effects(state))

    @rule(
        session=SESSIONS, wishes=WISHES, request=st.sampled_from([None, None, "r1"]), crash=CRASHES
    )
    def chat(self, session, wishes, request, crash):
        self.call(
            "chat", crash, session_id=session, message=" ".join(["hi", *wishes]), request_id=request
        )

    @rule(
        age=st.sampled_from([1, 1, 1, 2, 3]),
        approve=st.sampled_from([True, True, False]),
        crash=CRASHES,
    )
    def confirm(self, age, approve, crash):
        if not self.asked:
            return
        session, confirmation = self.asked[-age:][0]
        self.approved |= {confirmation} if approve else set()
        self.call(
            "confirm", crash, session_id=session, confirmation_id=confirmation, approve=approve
        )

    @rule(session=SESSIONS, clear=st.booleans())
    def start_again(self, session, clear):
        if clear:
            self.loop.run(self.runtime.clear_session(session))
        else:
            self.call("cancel", session_id=session)

    @rule()
    def the_backend_drops_its_next_reply(self):
        self.backend.reply(DROP)

    @rule(seconds=st.sampled_from([100, 400, 31 * 86_400]))
    def time_passes(self, seconds):
        self.loop.run(self.runtime.dispose())
        self.world = self.world.later(seconds)
        self.runtime = self.loop.run(self.world.runtime())

    @rule()
    def an_operator_looks_it_up(self):
        if not (effect := next(iter(self.effects("unknown")), None)):
            return
        has_arrived = any(r.body["key"] == effect.idempotency_key for r in self.backend.requests)
        with suppress(AgentRuntimeError):
            self.loop.run(self.runtime.resolve(effect.id, "succeeded" if has_arrived else "failed"))

    @invariant()
    def the_record_matches_the_backend(self):
        arrived, still_open = Counter(r.body["key"] for r in self.backend.requests), Counter()
        for effect in self.effects():
            count = arrived.pop(effect.idempotency_key, 0)
            assert count <= effect.sends <= (3 if effect.tool == "keyed" else 1)
            assert count or effect.state != "succeeded"
            if count and effect.tool != "undeclared":
                assert effect.state in ("succeeded", "unknown")
                assert effect.tool == "unasked" or effect.id in self.approved
            if effect.state == "unknown" and effect.tool != "undeclared":
                still_open[effect.tool == "unasked" or effect.arguments["ref"]] += 1
            if effect.tool == "undeclared":
                self.undeclared[effect.idempotency_key] = effect.id
        gone = {self.undeclared.get(key) for key in arrived}
        assert gone <= {id for id, _ in self.told}, "something was sent with no record"
        assert set(still_open.values()) <= {1}

    def teardown(self):
        with self.backend, self.loop:
            try:
                self.call("chat", session_id="last", message="hello?")
                sent = {(effect.id, effect.state) for effect in self.effects() if effect.sends}
                assert sent <= self.told, "an outcome stayed hidden"
            finally:
                self.loop.run(self.runtime.dispose())


@pytest.mark.timeout(900)
@pytest.mark.parametrize("examples", [12, pytest.param(120, marks=pytest.mark.slow)])
def test_the_promise_holds_in_any_order(store, request, tmp_path, examples):
    def machine():
        if store.startswith("sqlite"):
            return Machine(f"sqlite:///{tmp_path / uuid.uuid4().hex}")
        return Machine(request.getfixturevalue("postgres").new_store())

    run_state_machine_as_test(
        machine, settings=settings(max_examples=examples, stateful_step_count=30)
    )
