"""The app: its agents, their tools, and what they remember.

Talk to the app with `python run.py chat`, and run its scenarios with `python run.py test --local`.
"""

import os

from src.orchestrator.round_robin_orchestrator import RoundRobinOrchestrator
from src.tools.add import add
from src.tools.greet import greet

from onceward import Agent, App, AppVariable, MemoryStore, Model, RetentionPolicy, Scope

# This class decides which agent gets each message. Without this line, a model decides.
orchestrator_cls = RoundRobinOrchestrator


def chosen_model() -> Model:
    """Return the model that the file in `.env` names. The default, "offline", needs no key."""
    provider = os.getenv("ONCEWARD_PROVIDER", "offline")
    name = provider if provider == "offline" else f"{provider}:{os.getenv('ONCEWARD_MODEL', '')}"
    return Model(name)


def create_app() -> App:
    """Build the app. Commands call this after they have loaded the variables in `.env`."""
    instructions = "You are {{agent_name}}, of {{app_name}}. Answer briefly."
    # Each user has one record, which is kept for a month after its last change.
    cards = MemoryStore(
        name="Cards",
        technical_name="cards",
        schema_definition={"properties": {"sent": {"type": "integer"}}},
        scope=Scope.USER_SPECIFIC,
        retention_policy=RetentionPolicy.MONTH,
    )
    return App(
        name="My App",
        model=chosen_model(),
        agents=[
            Agent(name="First", instructions=instructions, tools=[add, greet]),
            Agent(name="Second", instructions=instructions, tools=[add, greet]),
        ],
        memory_stores=[cards],
        # Tools read these as `ctx.env`. "$env.NAME" takes the value from the environment.
        app_variables=[AppVariable(name="GREETING", value="$env.GREETING")],
    )
