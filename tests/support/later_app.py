"""An app whose actions outlast their turn. A test can serve it, or deploy it as it is."""

from datetime import datetime

from onceward import Agent, App, Context, Pending, Saga, Step, Succeeded, ToolError, tool


def look_up(effect, ctx: Context):
    return Succeeded({"found": effect.ref, "for": ctx.user_id})


@tool(effect="side-effect", reconcile=look_up)
def payout(to: str) -> Pending:
    return Pending(f"po_{to}")


@tool(effect="side-effect", run_at="at")
def remind(ctx: Context, at: datetime):
    return f"reminded {ctx.user_id}"


def refund(order: str) -> Pending:
    return Pending(f"re_{order}")


def restock(ctx: Context, order: str):
    if order == "stuck":
        raise ToolError("The shelf is full.")
    return ctx.results["refund"]


take_back = Saga("take_back", steps=[Step(refund), Step(restock)], description="Take it back.")
app = App(name="Later", agents=[Agent(name="Clerk", tools=[payout, remind, take_back])])
