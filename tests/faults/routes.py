"""The routes by which a payment comes to be sent. A trial takes one, and interrupts its call."""

from contextlib import asynccontextmanager
from dataclasses import replace

from agent_runtime import Result
from tests.faults.worker import REVIEWED, TOOLS, perform
from tests.support.apps import User, code, until


class Route:
    """One payment. Its `ref` also names its user, its session and its key."""

    tools = ("once", "keyed")
    steps: int
    """How many steps its call has when nothing interferes."""
    can_be_declined = False

    def __init__(self, world, runtime, tool, ref):
        self.world, self.tool, self.ref = world, tool, ref
        self.target, self.ledger = runtime, runtime and runtime.ledger

    @asynccontextmanager
    async def opened(self):
        await self.prepare()
        yield

    async def prepare(self):
        """Take the payment up to the call that is interrupted."""

    def call(self, number):
        """Return the action and arguments of the trial's caller with this number, from 0."""
        raise NotImplementedError

    async def make_call(self, number):
        return (await perform(self.target, *self.call(number))).to_dict()

    def state_in(self, result):
        """Return the state that a caller was given."""
        return result["state"]

    async def ask_as_user(self):
        """Return the state that the user is given once every worker has gone."""
        raise NotImplementedError

    async def go_on(self):
        """Make one more call, which must work and must send nothing."""
        await perform(self.target, *self.call(0))

    async def effect(self):
        [effect] = await self.ledger.list(user_id=self.ref)
        return effect

    async def until_not_running(self):
        async def is_not_running():
            return (await self.effect()).state != "started"

        await until(is_not_running)


class Conversation(Route):
    tools = tuple(TOOLS)
    steps = 11

    async def prepare(self):
        self.user, wish = User(self.target, self.ref, self.ref), f"{self.tool}:{self.ref}"
        if self.tool in ("once", "keyed"):
            asked = await self.user.chat(wish)
            self._call = "confirm", self.user.options | {"confirmation_id": asked.confirmation.id}
        else:
            self._call = "chat", self.user.options | {"message": wish, "request_id": "r1"}

    def call(self, number):
        return self._call

    def state_in(self, result):
        return "succeeded" if Result.model_validate(result).status == "completed" else None

    async def ask_as_user(self):
        last = await perform(self.target, *self._call)
        [effect] = last.effects
        if last.status == "completed":
            assert (effect.state, last.data) == ("succeeded", f"paid {self.ref}")
        else:
            assert (code(last), effect.state) == ("TOOL_EXECUTION_UNCERTAIN", "unknown"), last
        return effect.state

    async def go_on(self):
        after = await self.user.chat("hello?")
        assert after.message == "OK", after


class Alone(Route):
    """A route through a ledger that has no app."""

    has_later = False

    @asynccontextmanager
    async def opened(self):
        self.world = replace(self.world, ledger_app=f"app-{self.ref}", has_later=self.has_later)
        self.payment = {
            "tool": self.tool,
            "arguments": {"ref": self.ref},
            "user_id": self.ref,
            "key": self.ref,
        }
        async with await self.world.ledger() as self.ledger:
            self.target = self.ledger
            await self.prepare()
            yield

    async def ask_as_user(self):
        return (await self.ledger.run(**self.payment)).state


class Run(Alone):
    steps = 7

    def call(self, number):
        return "run", self.payment


class Approve(Alone):
    steps = 12

    def call(self, number):
        return propose_and_approve, self.payment


class Review(Route):
    """Each caller is another reviewer."""

    tools = tuple(REVIEWED)
    steps = 8

    def call(self, number):
        declines = self.can_be_declined and number % 2 == 1
        decision = {"reviewer_id": f"reviewer-{number}", "approve": not declines}
        return "review", {"effect_id": self.held.id, **decision}


class ReviewOfConversation(Review):
    async def prepare(self):
        self.user = User(self.target, self.ref, self.ref)
        asked = await self.user.chat(f"{self.tool}:{self.ref}")
        [self.held] = (await self.user.confirm(asked)).effects
        assert self.held.state == "awaiting_review"

    async def ask_as_user(self):
        await self.until_not_running()
        result = await self.user.chat("hello?")
        [effect] = result.effects
        assert effect.id in result.message, f"the user was not told: {result}"
        return effect.state


class ReviewAlone(Review, Alone):
    async def prepare(self):
        self.held = await self.ledger.run(**self.payment)
        assert self.held.state == "awaiting_review"


class DisputedReview(ReviewAlone):
    """Every second reviewer declines."""

    tools = ("reviewed",)
    can_be_declined = True


class Scheduled(Alone):
    """Staff have approved from a process that lacks the tool, and workers that have it send it."""

    tools = tuple(REVIEWED)
    steps = 7

    async def prepare(self):
        self.held = await self.ledger.run(**self.payment)
        async with await self.world.ledger(has_tools=False) as office:
            assert (await office.review(self.held.id, "reviewer", True)).state == "scheduled"

    def call(self, number):
        return run_due_and_get, {"effect_id": self.held.id}


async def propose_and_approve(ledger, **payment):
    proposal = await ledger.propose(**payment)
    return await ledger.approve(proposal.id, user_id=payment["user_id"])


async def run_due_and_get(ledger, effect_id):
    await ledger.run_due()
    return await ledger.get(effect_id)


ROUTES = {
    "conversation": Conversation,
    "conversation, review": ReviewOfConversation,
    "ledger, approve": Approve,
    "ledger, run": Run,
    "ledger, review": ReviewAlone,
    "ledger, disputed": DisputedReview,
    "ledger, scheduled": Scheduled,
}
