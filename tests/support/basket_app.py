"""An app whose one tool lets the user choose several options. One label contains a comma."""

from typing import Annotated

from onceward import Agent, App, Choose, tool


@tool(effect="read-only", internal=True)
def basket() -> list[dict[str, str]]:
    names = {"7": "Lamp", "8": "Rug, red", "9": "Vase"}
    return [{"id": id, "name": name, "price": f"${id}"} for id, name in names.items()]


Items = Choose(basket, id="id", label="name", facts={"price": "price"}, many=True)


@tool(effect="side-effect")
def refund(items: Annotated[list[str], Items]) -> str:
    """Refund some items."""
    return f"Refunded {' and '.join(items)}."


app = App(name="Shop", model="offline", agents=[Agent(name="Clerk", tools=[refund])])
