import os

from src.orchestrator.round_robin_orchestrator import RoundRobinOrchestrator
from src.tools.add import add
from src.tools.greet import greet

from agenticai_core.designtime.models import (
    Agent,
    App,
    AppVariable,
    LlmModel,
    MemoryStore,
    OrchestratorType,
    Prompt,
    RetentionPolicy,
    Scope,
)

orchestrator_cls = RoundRobinOrchestrator


def create_app() -> App:
    model = LlmModel(
        provider=os.getenv("ONCEWARD_PROVIDER", "offline"), model=os.getenv("ONCEWARD_MODEL", "")
    )
    prompt = Prompt(system="You are {{agent_name}}, of {{app_name}}. Answer briefly.")
    cards = MemoryStore(
        name="Cards",
        technical_name="cards",
        schema_definition={"properties": {"sent": {"type": "integer"}}},
        scope=Scope.USER_SPECIFIC,
        retention_policy=RetentionPolicy.MONTH,
    )
    return App(
        name="My App",
        orchestrationType=OrchestratorType.CUSTOM_SUPERVISOR,
        ai_model=model,
        agents=[
            Agent(name=name, prompt=prompt, tools=[add, greet]) for name in ("First", "Second")
        ],
        memory_stores=[cards],
        app_variables=[AppVariable(name="GREETING", value="$env.GREETING")],
    )
