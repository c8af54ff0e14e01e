"""A backend that knows what really happened, and the network between it and the tools.

It keeps to what the ledger assumes of a backend: it remembers an idempotency key for exactly its
window, and a request reaches it within the margin after its deadline. Two faults break those
assumptions on purpose, a request that arrives later still and a webhook that lies. The ledger may
then be wrong for a while, but must end right or with `conflict`.
"""

import asyncio
from dataclasses import dataclass

from onceward import Failed, Succeeded, ToolError
from tests.simulation.scheduler import outside

WINDOW = 200
"""The seconds for which the backend remembers an idempotency key."""
TIMEOUT = 8
LONGEST_JOURNEY = 55
"""The seconds that a request can spend on the network, which is less than the ledger's margin."""
LOOKUP_IS_DOWN = "The lookup service is down."


@dataclass
class Operation:
    """What the backend did for one idempotency key."""

    tool: str
    key: str
    order: str
    ref: str = ""
    status: str | None = None
    """None until a request is taken, then `accepted`, `succeeded` or `failed`."""
    taken_at: int = 0
    is_misreported: bool = False
    """Whether one of the two faults has struck it."""

    def __str__(self):
        return f"{self.tool}({self.order})"


class Backend:
    def __init__(self, chance, checks, deliver):
        self._chance, self._checks, self._deliver = chance, checks, deliver
        self.operations = checks.operations

    async def call(self, kind, ctx, order, version):
        """Be the body of a tool. Return the backend's ref."""
        chance, key = self._chance, ctx.idempotency_key
        operation = self.operations.setdefault(key, Operation(kind.name, key, order))
        self._checks.on_send(operation, kind, version)
        chance.may_stop("before a send", 0.02)
        began = chance.now_ms()
        await asyncio.sleep(0)
        held_up = (chance.now_ms() - began) / 1000
        journey = chance.a_while(0.5)
        if chance.strikes("slow request", 0.06, operation):
            journey = chance.uniform(TIMEOUT / 2, LONGEST_JOURNEY)
        elif chance.strikes("request later than the margin", 0.004, operation):
            journey = chance.uniform(80, 110)
        operation.is_misreported |= held_up + journey > LONGEST_JOURNEY
        reply = asyncio.get_running_loop().create_future()
        if not chance.strikes("lost request", 0.04, operation):
            outside(journey, self._arrive, kind, operation, reply)
        chance.may_stop("after a send", 0.02)
        if (ref := await reply) is None:
            raise ToolError("The backend refused it.")
        return ref

    async def look_up(self, key):
        """Be a `reconcile` function. Its answer can be old by the time it arrives."""
        chance, operation = self._chance, self.operations.get(key)
        if chance.strikes("failed lookup", 0.1):
            raise ConnectionError(LOOKUP_IS_DOWN)
        status = operation and operation.status
        if status == "accepted" and chance.strikes("accepted and not yet listed", 0.2, operation):
            status = None if self._checks.was_pending(operation) else status
        await asyncio.sleep(chance.a_while(TIMEOUT - 1))
        chance.may_stop("in a lookup", 0.02)
        if status == "accepted":
            return None
        return Succeeded({}) if status == "succeeded" else Failed("No.", not_found=not status)

    async def check(self, kind, order):
        """Be a `check`. What it allows changes from one time to the next."""
        chance, began = self._chance, self._chance.now_ms()
        await asyncio.sleep(chance.a_while(1))
        chance.may_stop("in a check", 0.02)
        if chance.strikes("failed check", 0.03, order):
            raise ConnectionError(LOOKUP_IS_DOWN)
        if chance.strikes("refusal by a check", 0.06, order):
            raise ToolError("Not this order.")
        self._checks.allowed_at[kind.name, order].append(began)

    def _arrive(self, kind, operation, reply):
        chance = self._chance
        is_known = operation.status and chance.now_ms() - operation.taken_at < WINDOW * 1000
        is_refused = chance.random() < kind.refusals
        chance.note(f"backend receives {operation}{' and refuses it' * is_refused}")
        if not (is_refused or (kind.is_idempotent and is_known)):
            self._take(kind, operation)
        if not (chance.strikes("lost reply", 0.08, operation) or reply.done()):
            answer = None if is_refused else operation.ref
            outside(chance.a_while(0.5), lambda: reply.done() or reply.set_result(answer))

    def _take(self, kind, operation):
        chance = self._chance
        self._checks.on_taken(operation)
        operation.ref = f"ref-{len(chance.log)}"
        operation.status, operation.taken_at = "accepted", chance.now_ms()
        if not kind.finishes_later:
            self._finish(kind, operation, "succeeded")
            return
        is_early = chance.strikes("early webhook", 0.15, operation)
        outcome = "failed" if chance.random() < 0.25 else "succeeded"
        outside(0 if is_early else chance.a_while(60), self._finish, kind, operation, outcome)

    def _finish(self, kind, operation, outcome):
        chance, operation.status = self._chance, outcome
        chance.note(f"backend: {operation} has {outcome}")
        if not (kind.has_webhook or operation.is_misreported):
            return
        # By its ref, a report finds nothing if the `Pending` was lost. A wrong state needs the key.
        is_lying = chance.strikes("contradicting webhook", 0.05, operation)
        operation.is_misreported |= is_lying
        name = operation.key if operation.is_misreported or chance.random() < 0.3 else operation.ref
        delays = [chance.uniform(30, 200) if chance.strikes("late webhook", 0.15) else 0]
        while len(delays) < 3 and chance.strikes("repeated webhook", 0.15, operation):
            delays.append(chance.a_while(100))
        for delay in delays:
            outside(delay + is_lying * chance.a_while(20), self._deliver, operation, name, outcome)
        if is_lying:
            lie = "failed" if outcome == "succeeded" else "succeeded"
            outside(chance.a_while(20), self._deliver, operation, name, lie)
