"""The simulated app's tools. There is one for each way in which an action can end."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from onceward import Confirm, Context, Idempotent, Limit, Pending, Review, Saga, Step, tool
from tests.simulation.backend import TIMEOUT, WINDOW

PATIENCE = timedelta(seconds=90)
"""How long a proposal, a review, a pending action and a late schedule each last."""
LIMIT = Limit(count=3, per=timedelta(seconds=100), scope="app", name="payments")


@dataclass(frozen=True)
class Kind:
    name: str
    is_idempotent: bool = False
    finishes_later: bool = False
    has_webhook: bool = False
    can_reconcile: bool = False
    is_reviewed: bool = False
    is_scheduled: bool = False
    is_checked: bool = False
    is_limited: bool = False
    refusals: float = 0.1
    """The share of its requests that the backend refuses."""


ALONE = [
    Kind("pay"),
    Kind("pay_with_key", is_idempotent=True),
    Kind("pay_and_look", can_reconcile=True),
    Kind("pay_with_key_and_look", is_idempotent=True, can_reconcile=True),
    Kind("payout", finishes_later=True, has_webhook=True),
    Kind("payout_with_key", finishes_later=True, has_webhook=True, is_idempotent=True),
    Kind("payout_and_look", finishes_later=True, can_reconcile=True),
    Kind("pay_after_review", is_reviewed=True, is_idempotent=True, is_checked=True),
    Kind("pay_later", is_scheduled=True, can_reconcile=True, is_checked=True),
    Kind("pay_later_after_review", is_scheduled=True, is_reviewed=True),
    Kind("pay_within_limit", is_limited=True, is_checked=True, is_idempotent=True),
    Kind("payout_within_limit", is_limited=True, finishes_later=True, has_webhook=True),
]
STEPS = [
    Kind("book", is_idempotent=True),
    Kind("unbook", can_reconcile=True, refusals=0.2),
    Kind("charge", finishes_later=True, has_webhook=True, can_reconcile=True),
    Kind("refund", finishes_later=True, has_webhook=True),
    Kind("print_ticket", is_checked=True, refusals=0.25),
    Kind("post", is_idempotent=True, refusals=0.25),
    Kind("email"),
]
KINDS = {kind.name: kind for kind in ALONE + STEPS}
SAGA = "trip"
REQUIRED = {"book": "unbook", "charge": "refund", "print_ticket": None, "post": None}
"""The saga's required steps in order, each with its undo. `email` follows, and is optional."""
CHANGING = ("pay_after_review", "pay_later", "pay_with_key", "refund")
"""The tools that differ from one version of the app to the next."""


def tools_of(backend, version):
    made = {name: _tool(backend, kind, version) for name, kind in KINDS.items()}
    steps = [Step(made[name], undo=made.get(undo)) for name, undo in REQUIRED.items()]
    steps.append(Step(made["email"], optional=True))
    saga = Saga(SAGA, steps=steps, description="Book a trip.", confirm=Confirm(expires=PATIENCE))
    return [saga, *(made[kind.name] for kind in ALONE)]


def _tool(backend, kind, version):
    async def now(ctx: Context, order: str):
        ref = await backend.call(kind, ctx, order, version)
        return Pending(ref, PATIENCE) if kind.finishes_later else {}

    async def later(ctx: Context, order: str, at: datetime):
        return await now(ctx, order)

    async def look_up(effect):
        return await backend.look_up(effect.idempotency_key)

    async def is_allowed(order: str):
        await backend.check(kind, order)

    options = {"effect": "side-effect", "timeout": timedelta(seconds=TIMEOUT)}
    for is_wanted, more in [
        (kind in ALONE, {"confirm": Confirm(expires=PATIENCE)}),
        (kind.is_idempotent, {"idempotent": Idempotent(timedelta(seconds=WINDOW))}),
        (kind.can_reconcile, {"reconcile": look_up}),
        (kind.is_reviewed, {"review": Review(expires=PATIENCE)}),
        (kind.is_scheduled, {"run_at": "at", "grace": PATIENCE}),
        (kind.is_checked, {"check": is_allowed}),
        (kind.is_limited, {"limits": [LIMIT]}),
        (kind.name in CHANGING, {"version": version}),
    ]:
        options |= more if is_wanted else {}
    return tool(later if kind.is_scheduled else now, name=kind.name, **options)
