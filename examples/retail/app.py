"""A shop's assistant that cancels orders, exchanges items and takes orders back.

The assistant first learns who the customer is, and then reaches only that customer's orders. The
customer approves the price of each change, and staff also approve a large refund. Try it with this
command, and sign in as one@example.com:

    onceward chat examples/retail

A return also needs `payments.py` and `webhook.py` to be running. Start them in the same folder.
"""

import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any

from shop import Order, Row, Shop

from onceward import (
    Agent,
    App,
    AppVariable,
    Bound,
    Choose,
    Confirm,
    Context,
    FromStep,
    HttpTool,
    PendingReply,
    Review,
    Saga,
    Step,
    ToolError,
    tool,
)

# A parameter of this type gets the id that `identify` found. The model cannot see or set it.
CustomerId = Annotated[int, Bound("customer")]

# "refund" is a field of what a tool's `prepare` function returns.
LARGE_REFUND = Review.above("refund", 500)


@asynccontextmanager
async def lifespan(env: Mapping[str, str]) -> AsyncIterator[Shop]:
    """Keep the shop's database open while the app runs. Tools get the shop as `ctx.deps`."""
    shop = Shop(env.get("SHOP_DATABASE", "shop.db"))
    with closing(shop.db):
        yield shop


# `binds` keeps the result's "id" for the rest of the session, under the name "customer".
@tool(effect="read-only", binds={"customer": "id"}, trigger_hints=["sign in"])
async def identify(ctx: Context[Shop], email: str) -> Row:
    """Find the visitor's account by their email address."""
    found = ctx.deps.rows("SELECT id, name FROM customers WHERE email = ?", email.strip().lower())
    if not found:
        raise ToolError("No account has that address.")
    return found[0]


@tool(effect="read-only", trigger_hints=["what did I buy"])
async def list_orders(ctx: Context[Shop], customer_id: CustomerId) -> dict[str, Order]:
    """List the customer's orders."""
    return ctx.deps.orders(customer_id)


@tool(effect="read-only", trigger_hints=["catalogue"])
async def list_products(ctx: Context[Shop]) -> dict[str, int]:
    """List the products, each by its sku with its price in dollars."""
    return ctx.deps.prices()


# The model is not offered an internal tool. This one gives `exchange_items` its options.
@tool(effect="read-only", internal=True)
async def list_cards(ctx: Context[Shop], customer_id: CustomerId) -> list[Row]:
    """List the customer's payment cards."""
    return ctx.deps.rows("SELECT id, label FROM cards WHERE customer = ?", customer_id)


def items_of(shop: Shop, customer_id: int, order_id: str, status: str) -> list[Row]:
    """Return an order's items, or raise a ToolError unless it is the customer's, in this status."""
    if not (order := shop.orders(customer_id).get(order_id)):
        raise ToolError(f"The customer has no order {order_id}.")
    if order["status"] != status:
        raise ToolError(f"{order_id} is {order['status']}, and must be {status} for this.")
    return order["items"]


def settle(
    ctx: Context[Shop],
    order_id: str,
    change: tuple[str, str],
    amount: int,
    card_id: int | None = None,
    swaps: Iterable[tuple[str, str]] = (),
) -> None:
    """Change an order and book its payment, or raise a ToolError if its status has changed since.

    The shop acts once for each idempotency key, which is why the tools can say `idempotent=True`.
    """
    assert ctx.idempotency_key  # only a read-only tool has no key
    if not ctx.deps.settle(ctx.idempotency_key, order_id, change, amount, card_id, swaps):
        raise ToolError(f"{order_id} is no longer {change[0]}.")


async def price_refund(ctx: Context[Shop], customer_id: int, order_id: str) -> dict[str, Any]:
    """Work out the refund for a cancellation. The customer approves what this returns."""
    items = items_of(ctx.deps, customer_id, order_id, "pending")
    return {"order": order_id, "refund": sum(item["price"] for item in items)}


@tool(
    effect="destructive",
    confirm=Confirm(title="this cancellation", prepare=price_refund),
    review=LARGE_REFUND,
    idempotent=True,
)
async def cancel_order(ctx: Context[Shop], customer_id: CustomerId, order_id: str) -> str:
    """Cancel a pending order and refund it."""
    refund = ctx.prepared["refund"]  # the amount that was approved, even if prices have changed
    settle(ctx, order_id, ("pending", "cancelled"), -refund)
    return f"{order_id} is cancelled, and ${refund} is on its way back."


async def price_exchange(
    ctx: Context[Shop],
    customer_id: int,
    order_id: str,
    old: list[str],
    new: list[str],
    card_id: int,
) -> dict[str, Any]:
    """Check an exchange and work out its price. After a ToolError, no approval is asked for."""
    owned, prices = items_of(ctx.deps, customer_id, order_id, "delivered"), ctx.deps.prices()
    if not old or len(old) != len(new):
        raise ToolError("Name one new product for each old one.")
    not_owned = Counter(old) - Counter(item["sku"] for item in owned)
    not_on_sale = set(new) - set(prices)
    if wrong := [*not_owned, *not_on_sale]:
        raise ToolError(f"Not in the order, or not on sale: {', '.join(wrong)}.")
    difference = sum(prices[sku] for sku in new) - sum(prices[sku] for sku in old)
    return {
        "exchange": [f"{a} for {b}" for a, b in zip(old, new, strict=True)],
        "to_pay": max(difference, 0),
        "refund": max(-difference, 0),
        "card": ctx.deps.rows("SELECT label FROM cards WHERE id = ?", card_id)[0]["label"],
    }


@tool(
    effect="side-effect",
    confirm=Confirm(title="this exchange", prepare=price_exchange),
    review=LARGE_REFUND,
    idempotent=True,
)
async def exchange_items(
    ctx: Context[Shop],
    customer_id: CustomerId,
    order_id: str,
    old: list[str],
    new: list[str],
    card_id: Annotated[int, Choose(list_cards, id="id", label="label")],  # the customer picks
) -> str:
    """Exchange items of a delivered order.

    Args:
        old: the skus to send back
        new: the sku to get for each
    """
    price = ctx.prepared
    amount, swaps = price["to_pay"] - price["refund"], zip(old, new, strict=True)
    settle(ctx, order_id, ("delivered", "exchanged"), amount, card_id, swaps)
    return f"The exchange is booked on {price['card']}."


async def price_return(ctx: Context[Shop], customer_id: int, order_id: str) -> dict[str, Any]:
    """Work out the refund for a return."""
    items = items_of(ctx.deps, customer_id, order_id, "delivered")
    return {"order": order_id, "refund": sum(item["price"] for item in items)}


@tool(
    effect="side-effect",
    confirm=Confirm(prepare=price_return),
    review=LARGE_REFUND,
    idempotent=True,
)
async def open_return(ctx: Context[Shop], customer_id: CustomerId, order_id: str) -> Row:
    """Mark a delivered order as being returned."""
    settle(ctx, order_id, ("delivered", "returning"), 0)
    return {"refund": ctx.prepared["refund"]}


@tool(idempotent=True)
async def drop_return(ctx: Context[Shop], order_id: str) -> None:
    """Undo `open_return`."""
    settle(ctx, order_id, ("returning", "delivered"), 0)


# The service only accepts the refund, so this step is `pending` until `webhook.py` hears the end.
send_refund = HttpTool(
    "send_refund",
    description="Ask the payment service for a refund.",
    method="POST",
    url=f"{os.environ.get('PAYMENTS_URL', 'http://127.0.0.1:8002')}/refunds",
    body={"amount": FromStep("open_return", "refund")},
    effect="side-effect",
    idempotent=True,
    pending=PendingReply(ref="id"),
)


@tool(idempotent=True)
async def close_return(ctx: Context[Shop], order_id: str) -> None:
    """Book the refund, and mark the order as returned."""
    settle(ctx, order_id, ("returning", "returned"), -ctx.results["open_return"]["refund"])


# One approval covers every step. If the refund fails, the order is delivered again. A refund cannot
# be undone, so if the last step fails, the return is `partial` and goes to the staff's inbox.
return_order = Saga(
    "return_order",
    description="Take back a delivered order and refund it.",
    confirm=Confirm(title="this return"),
    steps=[Step(open_return, undo=drop_return), Step(send_refund), Step(close_return)],
)


@tool(effect="read-only", handoff=True, trigger_hints=["human", "staff"])
async def ask_for_person() -> str:
    """Hand the conversation to a person."""
    return "A colleague will answer you here shortly."


clerk = Agent(
    name="Clerk",
    instructions="You help a shop's customers. Ask for their email address first.",
    tools=[
        identify,
        list_orders,
        list_products,
        cancel_order,
        exchange_items,
        return_order,
        ask_for_person,
    ],
)
app = App(
    name="Corner Shop",
    agents=[clerk],
    lifespan=lifespan,
    app_variables=[AppVariable(name="SHOP_DATABASE", value="$env.SHOP_DATABASE")],
)
