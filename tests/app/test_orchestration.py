import pytest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import (
    Agent,
    AgentConfig,
    AgentRole,
    App,
    LlmModel,
    OrchestratorType,
    Prompt,
    Tool,
)
from agenticai_core.runtime.agents.abstract_agent import AbstractAgent
from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.agents.agent_message import AgentMessage, HumanMessage, ToolResult
from agenticai_core.runtime.agents.agent_request import AgentRequest
from agenticai_core.runtime.message_item import ErrorMessage, MessageItem, ToolCall
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.testing import call
from tests.support.apps import RENT, User, code, labels, states


@pytest.fixture
def team(bank):
    @Tool.register(effect="read-only", internal=True)
    def cards():
        return [{"id": 1, "name": "Debit"}, {"id": 2, "name": "Credit"}]

    choice = {"tool": "cards", "select": {"id_path": "$.id", "label_path": "$.name"}}

    @Tool.register(effect="side-effect", depends_on=[choice | {"map": {"card": "$.id"}}])
    def freeze(card: int):
        return {"frozen": card}

    return App(
        name="Bank",
        prompt=Prompt(custom="You lead {{app_name}}."),
        agents=[
            Agent(name="Payments", description="Sends money", tools=bank.tools),
            Agent(name="Cards", description="Freezes cards", tools=[freeze]),
        ],
    )


def orchestrator(decide):
    class Custom(AbstractOrchestrator):
        seen = []  # noqa: RUF012

        def __init__(self, agents, **kwargs):
            super().__init__(name="Router", agents=agents, **kwargs)

        async def _handle_message(self, conversation):
            self.seen.append([(item.role, item.name, item.content) for item in conversation])
            return decide(conversation[-1])

    return Custom


def relay(last):
    if last.role == "tool":
        return ToolCall(tool_name="route_to_user", message=f"{last.name}: {last.content}")
    worker, _, task = last.content.partition(" ")
    return ToolCall(tool_name=worker, message=task, thought="By its name.", reason="Named.")


@pytest.mark.parametrize("kind", ["built-in", "custom"])
async def test_questions_in_a_worker_survive_restarts(start, store, model, team, kind):
    custom = orchestrator(relay) if kind == "custom" else None

    async def restarted():
        return User(await start(team, orchestrator_cls=custom))

    model.add(*[] if custom else [call("Cards", task="freeze it")], call("freeze"))
    asked = await (await restarted()).chat("Cards freeze it")
    assert (labels(asked), asked.meta.workers) == (["Debit", "Credit"], ["Cards"])
    asked = await (await restarted()).select(asked, "Credit")
    assert asked.confirmation.preview == {"card": "Credit"}

    model.add("Frozen.", *[] if custom else ["Cards: Frozen."])
    done = await (await restarted()).confirm(asked)
    assert (done.message, done.data) == ("Cards: Frozen.", {"frozen": 2})
    in_worker = model.requests[-1 if custom else -2]
    assert list(in_worker.tools) == ["freeze"]
    assert [m["content"] for m in in_worker.messages if m["role"] == "user"] == ["freeze it"]
    assert not model.replies
    if custom:  # asked before and after, and never again for the pauses
        first = ("user", None, "Cards freeze it")
        assert custom.seen == [[first], [first, ("tool", "Cards", "Frozen.")]]


async def test_the_supervisor_answers_small_talk_and_composes_replies(start, model, team):
    user = User(await start(team))
    model.add("Hello!")
    assert (await user.chat("Hi")).message == "Hello!"
    assert model.requests[0].messages[0]["content"].startswith("You lead Bank.")
    assert list(model.requests[0].tools) == ["Payments", "Cards"]

    model.add([call("Payments", task="balance?"), call("Cards", task="any cards?")])
    model.add(call("balance"), "It is 1000.", "Two cards.", "1000, and two cards.")
    stream = user.runtime.stream.chat(message="Both", **user.options)
    events = [event async for event in stream]
    assert [e.tool for e in events if e.type == "thought"] == ["Payments", "Cards"]
    assert [e.text for e in events if e.type == "text"] == ["1000, and two cards."]
    replies = [m["content"] for m in model.requests[-1].messages[-2:]]
    assert replies == ["It is 1000.", "Two cards."]


async def test_a_worker_remembers_its_own_exchanges(start, model, team):
    user = User(await start(team, orchestrator_cls=orchestrator(relay)))
    model.add("One.", "Two.", "Three.")
    for message in ("Payments first", "Cards second", "Payments third"):
        await user.chat(message)
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["first", "One.", "third"]


async def test_an_answer_goes_straight_to_the_worker_that_asked(start, model, team, bank):
    user = User(await start(team))
    model.add(call("Payments", task="pay rent"), call("transfer", to="Landlord"))
    assert (await user.chat("Pay rent")).missing == ["/amount"]
    model.add(call("hand_back"), "We open at nine.")
    aside = await user.chat("When do you open?")
    assert (aside.status, aside.message) == ("needs_input", "We open at nine.")
    model.add(call("transfer", amount=50), "Sent.", "Your rent is paid.")
    assert (await user.confirm(await user.chat("50"))).message == "Your rent is paid."
    assert bank.received == [("Landlord", 50)]


def fail(_):
    raise KeyError("route")


@pytest.mark.parametrize(
    ("decide", "expected", "words"),
    [
        (lambda _: ToolCall("Cards", message="again"), "MODEL_STEP_LIMIT", "Router took 40 steps"),
        (fail, "MODEL_AGENT_FAILED", "Router failed: It met an unexpected error."),
        (lambda _: ToolCall("Crads"), "MODEL_AGENT_FAILED", "agent 'Crads'. Did you mean 'Cards'?"),
        (lambda _: ErrorMessage(error=OSError("down")), "MODEL_AGENT_FAILED", "down"),
        (lambda _: None, "MODEL_AGENT_FAILED", "must return a MessageItem"),
    ],
)
async def test_a_faulty_orchestrator_fails_that_turn(start, model, team, decide, expected, words):
    ways = [decide]
    user = User(await start(team, orchestrator_cls=orchestrator(lambda last: ways[-1](last))))
    model.add(*["Done."] * 21)
    result = await user.chat("Go")
    assert code(result) == expected
    assert words in result.error.message
    ways.append(relay)
    assert (await user.chat("Cards hello")).message == "Cards: Done."


async def test_an_effect_is_reported_though_the_orchestrator_then_fails(start, model, team):
    custom = orchestrator(lambda last: fail(last) if last.role == "tool" else relay(last))
    user = User(await start(team, orchestrator_cls=custom))
    model.add(call("transfer", **RENT), "Sent.")
    result = await user.confirm(await user.chat("Payments rent"))
    assert (code(result), states(result)) == ("MODEL_AGENT_FAILED", [("transfer", "succeeded")])


async def test_a_custom_agent_takes_its_namesakes_place_and_is_confirmed(start, team, bank):
    class Payments(AbstractAgent):
        async def _handle_message(self, conversation):
            if conversation[-1].role == "user":
                return ToolCall("transfer", **RENT)
            who = RequestContext().context["userId"]
            return MessageItem(role="assistant", content=f"{who} {conversation[-1].content}")

    user = User(await start(team, orchestrator_cls=orchestrator(relay), agents=[Payments]))
    asked = await user.chat("Payments rent")
    assert not bank.received
    assert (await user.confirm(asked)).message == 'Payments: u1 {"sent":50.0}'


async def test_an_agent_can_be_asked_outside_a_runtime():
    agent = orchestrator(lambda last: ToolResult("echo", text=last.text))(agents=[])
    message = AgentMessage(messages=[HumanMessage("text", "hi", "Ada")], sender_id="u1")
    response = await agent.process_request(AgentRequest(message=message))
    assert (response.status, response.message.recipient_id) == ("success", "u1")
    assert response.message.messages[0].content.data == {"text": "hi"}

    failed = await orchestrator(fail)(agents=[]).process_request(AgentRequest(message=message))
    assert (failed.status, failed.error) == ("error", "'route'")


async def test_a_supervisor_by_role_leads_when_no_class_is_given(start, model):
    agents = [Agent(name="Desk", role=AgentRole.SUPERVISOR), Agent(name="A"), Agent(name="B")]
    app = App(name="T", orchestrationType=OrchestratorType.CUSTOM_SUPERVISOR, agents=agents)
    model.add("Hello.")
    await User(await start(app)).chat("Hi")
    assert list(model.requests[0].tools) == ["A", "B"]

    app.orchestrationType = OrchestratorType.SUPERVISOR
    with pytest.raises(AgentRuntimeError, match="must be CUSTOM_SUPERVISOR"):
        await app.runtime(orchestrator(relay))


async def test_an_agent_plans_and_then_executes(start, model, bank):
    config = AgentConfig(planner_prompt="PLAN IT", executor_prompt="DO IT", react_prompt="REACT")
    app = App(name="T", agents=[Agent(name="A", agent_config=config, tools=bank.tools)])
    model.add("1. Look it up.", call("balance"), "1000.")
    stream = (await start(app)).stream.chat(session_id="s", message="Balance?")
    said = [(event.type, event.text) async for event in stream if event.text]
    assert said == [("thought", "1. Look it up."), ("text", "1000.")]
    systems = [each.messages[0]["content"].split("\n\n")[:-1] for each in model.requests]
    assert systems == [["PLAN IT"], ["REACT", "DO IT"], ["REACT", "DO IT"]]
    assert model.requests[1].messages[-1]["content"].endswith("1. Look it up.")


async def test_a_worker_has_its_own_limits(start, model, team):
    team.agents[0].llm_model = LlmModel(provider="offline", max_iterations="2")
    team.agents[1].max_history_messages = 3
    user = User(await start(team, orchestrator_cls=orchestrator(relay)))
    model.add(call("balance"), call("balance"))
    assert "Payments was asked 2 times" in (await user.chat("Payments go")).error.message
    model.add("1", "2", "3")
    for word in ("a", "b", "c"):
        await user.chat(f"Cards {word}")
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["b", "2", "c"]
