"""The app with which the first release made `tests/stored/actions-v1.db`."""

from decimal import Decimal

from agenticai_core.designtime.models import Agent, App, Tool
from agenticai_core.runtime.sessions.request_context import RequestContext


def shop(ran, *, without=(), **changes):
    """Each action is noted in `ran`. `changes` are further options for every tool."""

    def tool(**options):
        return Tool.register(**{"effect": "side-effect"} | options | changes)

    def note(name, *arguments):
        ran.append((name, *arguments, RequestContext().context.get("branch")))

    @tool()
    def pay(to: str, amount: Decimal, currency: str = "EUR"):
        """Pay somebody.

        Args:
            to: The payee.
        """
        note("pay", to, amount)
        if to == "Lost":
            raise ConnectionResetError
        return {"paid": to}

    @tool(review=True, response={"private_fields": ["card"]})
    def refund(order: str):
        """Refund an order."""
        note("refund", order)
        return {"order": order, "card": "4111-PRIVATE"}

    @tool(confirm=False)
    def tip(amount: int):
        """Leave a tip."""
        note("tip", amount)
        return amount

    tools = [each for each in (pay, refund, tip) if each.__name__ not in without]
    return App(name="Shop", agents=[Agent(name="Clerk", tools=tools)])
