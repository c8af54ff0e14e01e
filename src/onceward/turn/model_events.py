"""Journal events for what an agent is asked to do, and for what it replies."""

from onceward._base.json_values import Json, as_text, copied, plain
from onceward.context import TurnContext
from onceward.definition.specs import LEAD
from onceward.llm.calls import read_arguments, tool_calls
from onceward.session import events as e
from onceward.session.model_history import opens_exchange
from onceward.session.state import State
from onceward.turn.engine import Engine
from onceward.turn.ports import AgentReply
from onceward.turn.start import call_id, continued


def task_event(state: State, scope: TurnContext) -> e.TaskBegan | None:
    """Return the event that starts a worker's new task, if there is one.

    A task that the supervisor gave no words for is the user's last message.
    """
    task = state.task
    if not task or task.purpose != "task":
        return None
    said = (m["content"] for m in reversed(state.history_of(LEAD).messages) if opens_exchange(m))
    given = task.arguments.get("task") or task.arguments.get("message")
    text = as_text(given).strip() or next(said, "Go on.")
    if (extra := task.arguments.get("input")) and extra != text:
        text += f"\n\n{as_text(extra)}"
    scope.remarks.workers.append(task.tool)
    thought = as_text(task.arguments.get("thought")) or text
    scope.emit("thought", text=thought, tool=task.tool, arguments=copied(task.arguments))
    return e.TaskBegan(text)


def reply_event(reply: AgentReply, state: State, engine: Engine) -> e.Event:
    """Return the event that records an agent's step."""
    if reply.kind == "hand back":
        return e.HandedBack()
    if reply.kind == "plan":
        return e.Planned(reply.message["content"])
    made = tool_calls(reply.message)
    calls = [_call(each, reply.blocked.get(each["id"]), state, engine) for each in made]
    return e.ModelReplied(reply.message, calls)


def _call(made: Json, blocked: str | None, state: State, engine: Engine) -> e.Call:
    tool, agent = made["function"]["name"], state.speaker
    if blocked:
        return e.Call(call_id(), tool, {}, "model", flaw=blocked, agent=agent)
    try:
        arguments = plain(read_arguments(made))
    except ValueError as flaw:
        return e.Call(call_id(), tool, {}, "model", flaw=str(flaw), agent=agent)
    if agent == LEAD and tool in engine.definition.workers:
        return e.Call(call_id(), tool, arguments, "model", purpose="task")
    arguments = engine.guards.screen(tool, arguments)
    return continued(e.Call(call_id(), tool, arguments, "model", agent=agent), state)
