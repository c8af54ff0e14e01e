"""The app behind every client in `test_every_client.py`. Its actions go to the backend at $BANK."""

import os
import urllib.error
import urllib.request

from agenticai_core.designtime.models import Agent, App, LlmModel, Tool, ToolError


def send(what):
    try:
        urllib.request.urlopen(os.environ["BANK"], what.encode()).close()
    except urllib.error.HTTPError as refusal:
        refusal.close()
        raise ToolError("There are no funds.") from None
    return f"Sent {what}."


@Tool.register(effect="side-effect")
def pay(to: str = "Gym"):
    """Pay."""
    return send("payment")


@Tool.register(effect="side-effect", timeout=0.2)
def wire(to: str = "Gym"):
    """Wire."""
    return send("wire")


@Tool.register(effect="side-effect", review=True)
def refund(to: str = "Gym"):
    """Refund."""
    return send("refund")


@Tool.register(effect="read-only")
def balance():
    """Show the balance."""
    return "You have five."


teller = Agent(name="Teller", tools=[pay, wire, refund, balance])


def create_app():
    """The model is chosen on each call, because one test process loads this app many times."""
    model = LlmModel(provider="offline")
    if "OPENAI_BASE_URL" in os.environ:
        model = LlmModel(provider="openai", model="m")
    return App(name="Bank", ai_model=model, agents=[teller])
