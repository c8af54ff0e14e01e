"""The promise, checked against the backend's truth at each send, each commit and the end."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.simulation.tools import CHANGING, KINDS, LIMIT, PATIENCE, REQUIRED, SAGA

NEVER_SENT = ("declined", "expired", "cancelled")
SETTLED = ("succeeded", "failed", *NEVER_SENT)
OPEN = ("awaiting_review", "scheduled", "started", "pending", "unknown", "partial")
UNDOES = {undo: step for step, undo in REQUIRED.items() if undo}


@dataclass
class Effect:
    """What the checks have seen of one row of the ledger."""

    id: str
    tool: str
    key: str
    order: str
    parent: str | None
    version: int
    run_at: int | None
    state: str | None = None
    row: dict | None = None
    moved_at: int = 0

    def __str__(self):
        return f"{self.tool}({self.order}) {self.id}"


class Checks:
    def __init__(self, chance, connection):
        self._chance, self._connection = chance, connection
        self._seen = 0
        self._by_key, self._sends, self._told = {}, Counter(), {}
        self.effects, self.operations, self.violations = {}, {}, []
        self.approved, self.reviewed, self.withdrawn = set(), set(), set()
        """The ids that a user approved, that staff did, and that someone was told had ended."""
        self.allowed_at = defaultdict(list)
        """When each check began that passed, by tool and order."""

    def require(self, holds, subject, complaint):
        if not holds:
            self.violations.append(f"{subject}: {complaint}")
            self._chance.note(f"VIOLATION: {self.violations[-1]}")

    def was_pending(self, operation):
        return self._by_key[operation.key].row["expires_at"] is not None

    def on_send(self, operation, kind, version):
        """A tool has been called."""
        require, effect = self.require, self._by_key.get(operation.key)
        self._chance.note(f"send {operation}")
        if not effect:
            return require(False, operation, "it was sent before it was stored")
        self._sends[effect.id] += 1
        whole, sends = self.effects[effect.parent or effect.id], self._sends[effect.id]
        require(sends <= (3 if kind.is_idempotent else 1), effect, f"it was sent {sends} times")
        require(sends <= effect.row["sends"], effect, "a send was not claimed")
        require(whole.id in self.approved, effect, "its user had not approved it")
        require(whole.id in self.reviewed or not kind.is_reviewed, effect, "staff had not approved")
        require(whole.id not in self.withdrawn, effect, "it was sent after it was withdrawn")
        if kind.name in CHANGING or (effect.parent and effect.row["sends"] == 1):
            require(version == whole.version, effect, "it ran in another version than was approved")
        return require(self._chance.now_ms() >= (effect.run_at or 0), effect, "it ran too early")

    def on_taken(self, operation):
        """The backend is about to act on a request."""
        effect = self._by_key.get(operation.key)  # `on_send` has complained if there is none
        if effect and not operation.is_misreported:
            self.require(operation.status in (None, "failed"), effect, "it took effect twice")
            self.require(effect.state != "failed", effect, "it took effect after it had failed")

    def on_told(self, record):
        """A caller has been given a record."""
        self._told[record.id] = record.state
        if record.state in NEVER_SENT:
            self.withdrawn.add(record.id)
            self.require(
                not self._sends[record.id], record.id, f"it was sent, and is {record.state}"
            )
        elif record.state in SETTLED:
            self._check_is_true(self.effects[record.id], record.state)

    def on_commit(self):
        moves = self._connection.rows(
            "SELECT rowid, * FROM onceward_audit WHERE rowid > ?", self._seen
        )
        before = {id: each.state for id, each in self.effects.items()} if moves else {}
        for move in moves:
            self._seen, effect = move["rowid"], self._effect(move)
            self._chance.note(f"{effect}: {move['to_state']}. {move['reason']}")
            self.require(move["from_state"] == effect.state, effect, "its audit trail is broken")
            if (
                move["to_state"] == "started"
                and effect.tool != SAGA
                and not self._has_begun(effect)
            ):
                self._check_may_start(effect, before)
                self._check_rules(effect)
            effect.state, effect.moved_at = move["to_state"], move["at"]
        for effect in dict.fromkeys(move["effect"] for move in moves):
            self._check_is_true(self.effects[effect], self.effects[effect].state)

    def after_power_cut(self):
        """Every send is still claimed, and whatever a caller was told has ended still has."""
        rows = self._connection.rows("SELECT id, sends, state FROM onceward_ledger")
        stored = {row["id"]: row for row in rows}
        for id, sends in (+self._sends).items():
            self.require(id in stored and stored[id]["sends"] >= sends, id, "its claim vanished")
        for id, state in self._told.items():
            was_kept = state not in SETTLED or stored[id]["state"] == self.effects[id].state
            self.require(was_kept, id, f"a caller was told {state}, and that vanished")

    def at_the_end(self, records, inbox):
        """Faults have long stopped, and a worker of each version is running."""
        listed = {item.id: item.kind for item in inbox}
        for record in records:
            effect, state = self.effects[record.id], record.state
            steps = [step.id for step in record.steps]
            is_listed = any(id in listed for id in (record.id, *steps))
            self.require(state in SETTLED or is_listed, effect, f"it is {state}, and in no inbox")
            self.require(listed.get(record.id) != "overdue", effect, "no worker took it up")
            if state in ("succeeded", "failed") and not record.conflict:
                self._check_is_true(effect, state, is_final=True)
            if state == "unknown" and effect.tool != SAGA and KINDS[effect.tool].can_reconcile:
                self.require(False, effect, "it was never reconciled")

    def _effect(self, move):
        [row] = self._connection.rows("SELECT * FROM onceward_ledger WHERE id = ?", move["effect"])
        if not (effect := self.effects.get(row["id"])):
            frozen = json.loads(row["frozen"])
            key, order = frozen["idempotency_key"], frozen["arguments"]["order"]
            facts = row["parent"], int(move["release"]), frozen.get("run_at")
            effect = Effect(row["id"], row["tool"], key, order, *facts)
            self.effects[effect.id] = self._by_key[key] = effect
        effect.row = row
        return effect

    def _has_begun(self, effect):
        return effect.state in ("started", "unknown", "pending")

    def _check_rules(self, effect):
        """An effect's first send is being claimed, so its check is fresh and there is room."""
        kind, now = KINDS[effect.tool], self._chance.now_ms()
        if kind.is_checked:
            # The check of a proposal begins in the instant in which that is made.
            since = self.effects[effect.parent].moved_at if effect.parent else effect.moved_at + 1
            passes = self.allowed_at[effect.tool, effect.order]
            is_fresh = max(passes, default=0) >= max(since, effect.run_at or 0)
            self.require(is_fresh, effect, "no check had passed since it last waited")
        if kind.is_limited:
            counted = [
                each
                for each in self.effects.values()
                if each.tool != SAGA and KINDS[each.tool].is_limited and each.state != "failed"
                if (each.row["first_sent_at"] or 0) > now - LIMIT.per.total_seconds() * 1000
            ]
            self.require(len(counted) <= LIMIT.count, effect, "it passed its limit")

    def _check_may_start(self, effect, before):
        """An effect's first send is being claimed. `before` has the states before this commit."""
        too_late = effect.run_at and effect.run_at + PATIENCE.total_seconds() * 1000
        self.require(self._chance.now_ms() < (too_late or 2**62), effect, "it started too late")
        for other in self.effects.values():
            is_twin = (other.tool, other.order) == (effect.tool, effect.order)
            if is_twin and other is not effect and before.get(other.id) in OPEN:
                self.require(other.state not in OPEN, effect, f"its twin {other.id} is open")
        if not effect.parent:
            return
        steps = [each for each in self._steps(effect.parent) if each is not effect]
        done = {each.tool for each in steps if each.state == "succeeded"}
        unsettled = [e.id for e in steps if e.state in OPEN and e.tool != "email"]
        self.require(not unsettled, effect, f"it started while {unsettled} was open")
        self.require(effect.tool not in done, effect, "the saga had already done it")
        if effect.tool in UNDOES:
            self.require(UNDOES[effect.tool] in done, effect, "its step is not known to be done")
            later = list(REQUIRED)[list(REQUIRED).index(UNDOES[effect.tool]) + 1 :]
            stands = [name for name in later if name in done and REQUIRED[name] not in done]
            self.require(not stands, effect, f"the later step {stands} still stands")
        else:
            order = [*REQUIRED, "email"]
            earlier = {*order[: order.index(effect.tool)]}
            self.require(earlier <= done, effect, "an earlier step is not done")
            self.require(not done & {*UNDOES}, effect, "the saga was being undone")

    def _check_is_true(self, effect, state, is_final=False):
        """Until the end, what was misreported may be wrong. By then it must have `conflict`."""
        if state not in ("succeeded", "failed"):
            return
        parts = self._steps(effect.id) if effect.tool == SAGA else [effect]
        operations = [self.operations[each.key] for each in parts if each.key in self.operations]
        if not is_final and any(each.is_misreported for each in operations):
            return
        done = {each.tool for each in operations if each.status == "succeeded"}
        is_under_way = any(each.status == "accepted" for each in operations)
        if effect.tool != SAGA:
            is_true = bool(done) if state == "succeeded" else not (done or is_under_way)
        elif effect.row["resolved"]:  # Staff have put it right by hand.
            is_true = True
        elif state == "succeeded":
            is_true = {*REQUIRED} <= done and not done & {*UNDOES} and not is_under_way
        else:
            undone = {UNDOES[name] for name in done & {*UNDOES}}
            is_true = done - {*UNDOES} == undone and not is_under_way
        self.require(is_true, effect, f"it is falsely {state}")

    def _steps(self, saga_id):
        return [each for each in self.effects.values() if each.parent == saga_id]
