"""A shop's assistant: it learns who the customer is, shows each price first, and calls on staff.

onceward chat examples/retail        (and sign in as one@example.com)
"""

from collections import Counter
from contextlib import asynccontextmanager, closing

from shop import Shop

from agenticai_core.designtime.models import Agent, App, AppVariable, Prompt, Tool, ToolError
from agenticai_core.runtime.sessions.request_context import RequestContext

MINE = {"customer_id": "customer"}
LARGE_REFUND = {"when": {"path": "$.refund", "above": 500}}


@asynccontextmanager
async def lifespan(env):
    opened = Shop(env.get("SHOP_DATABASE", "shop.db"))
    with closing(opened.db):
        yield opened


def shop() -> Shop:
    return RequestContext().deps


@Tool.register(effect="read-only", binds={"customer": "$.id"}, trigger_hints=["sign in"])
async def identify(email: str) -> dict:
    """Find the visitor's account by their email address."""
    found = shop().rows("SELECT id, name FROM customers WHERE email = ?", email.strip().lower())
    if not found:
        raise ToolError("No account has that address.")
    return found[0]


@Tool.register(effect="read-only", bound=MINE, trigger_hints=["what did I buy"])
async def list_orders(customer_id: int) -> dict:
    """List the customer's orders."""
    return shop().orders(customer_id)


@Tool.register(effect="read-only", trigger_hints=["catalogue"])
async def list_products() -> dict:
    """List the products, each by its sku with its price in dollars."""
    return shop().prices()


@Tool.register(effect="read-only", bound=MINE, internal=True)
async def list_cards(customer_id: int) -> list:
    return shop().rows("SELECT id, label FROM cards WHERE customer = ?", customer_id)


def items_of(customer_id: int, order_id: str, status: str) -> list[dict]:
    if not (order := shop().orders(customer_id).get(order_id)):
        raise ToolError(f"The customer has no order {order_id}.")
    if order["status"] != status:
        raise ToolError(f"{order_id} is {order['status']}, and must be {status} for this.")
    return order["items"]


def settle(order_id: str, change: tuple[str, str], amount: int, *more) -> None:
    if not shop().settle(RequestContext().idempotency_key, order_id, change, amount, *more):
        raise ToolError(f"{order_id} is no longer {change[0]}.")


async def price_refund(customer_id: int, order_id: str) -> dict:
    items = items_of(customer_id, order_id, "pending")
    return {"order": order_id, "refund": sum(item["price"] for item in items)}


@Tool.register(
    title="this cancellation",
    effect="destructive",
    idempotent=True,
    bound=MINE,
    prepare=price_refund,
    review=LARGE_REFUND,
)
async def cancel_order(customer_id: int, order_id: str) -> str:
    """Cancel a pending order and refund it."""
    refund = RequestContext().prepared["refund"]
    settle(order_id, ("pending", "cancelled"), -refund)
    return f"{order_id} is cancelled, and ${refund} is on its way back."


async def price_exchange(customer_id: int, order_id: str, old: list, new: list, card_id: int):
    owned, prices = items_of(customer_id, order_id, "delivered"), shop().prices()
    if not old or len(old) != len(new):
        raise ToolError("Name one new product for each old one.")
    if wrong := [*Counter(old) - Counter(item["sku"] for item in owned), *{*new} - {*prices}]:
        raise ToolError(f"Not in the order, or not on sale: {', '.join(wrong)}.")
    difference = sum(map(prices.get, new)) - sum(map(prices.get, old))
    return {
        "exchange": [f"{a} for {b}" for a, b in zip(old, new, strict=True)],
        "to_pay": max(difference, 0),
        "refund": max(-difference, 0),
        "card": shop().rows("SELECT label FROM cards WHERE id = ?", card_id)[0]["label"],
    }


@Tool.register(
    title="this exchange",
    effect="side-effect",
    idempotent=True,
    bound=MINE,
    depends_on=[
        {
            "tool": "list_cards",
            "select": {"id_path": "$.id", "label_path": "$.label"},
            "map": {"card_id": "$.id"},
        }
    ],
    prepare=price_exchange,
    review=LARGE_REFUND,
)
async def exchange_items(
    customer_id: int, order_id: str, old: list[str], new: list[str], card_id: int
) -> str:
    """Exchange items of a delivered order.

    Args:
        old: the skus to send back
        new: the sku to get for each
    """
    price = RequestContext().prepared
    amount, swaps = price["to_pay"] - price["refund"], zip(old, new, strict=True)
    settle(order_id, ("delivered", "exchanged"), amount, card_id, swaps)
    return f"The exchange is booked on {price['card']}."


@Tool.register(effect="read-only", handoff=True, trigger_hints=["human", "staff"])
async def ask_for_person() -> str:
    """Hand the conversation to a person."""
    return "A colleague will answer you here shortly."


clerk = Agent(
    name="Clerk",
    prompt=Prompt(system="You help a shop's customers. Ask for their email address first."),
    tools=[identify, list_orders, list_products, cancel_order, exchange_items, ask_for_person],
)
app = App(
    name="Corner Shop",
    agents=[clerk],
    lifespan=lifespan,
    app_variables=[AppVariable(name="SHOP_DATABASE", value="$env.SHOP_DATABASE")],
)
