"""Passes what tools have returned through the guardrails, before an agent reads it.

This happens at the agent's next step and not when the tool returns. It thus covers every way in
which a result gets into a history, such as a late outcome, and no guardrail can delay or change the
record of an action.
"""

from onceward._base.json_values import Json, digest
from onceward.context import TurnContext
from onceward.errors import OncewardError
from onceward.policies.guardrails import Guardrails
from onceward.session.events import ResultsChecked
from onceward.session.model_history import ModelHistory, is_unchecked


async def checked(
    history: ModelHistory, guardrails: Guardrails, scope: TurnContext
) -> ResultsChecked | None:
    """Return the verdict on each result in a history that no guardrail has seen, if any."""
    verdicts = ResultsChecked({}, [])
    for message in filter(is_unchecked, history.messages):
        tool, text = message["metadata"]["tool_name"], message["content"]
        key = digest(tool, text)
        try:
            new = await guardrails.result(tool, text, scope)
        except OncewardError as error:
            new = f"Its result is withheld: {error.message}"
            verdicts.blocked.append(key)
        is_usual = key not in verdicts.blocked and message["metadata"].get("state") == "succeeded"
        verdicts.texts[key] = None if new == text else new if is_usual else _stated(message, new)
    return verdicts if verdicts.texts else None


def _stated(message: Json, text: str) -> str:
    """Return a replacement after the call's state, which no guardrail may hide from the model."""
    marks = message["metadata"]
    state = marks.get("state") or ("not succeeded" if marks.get("is_error") else None)
    return f"[The call of {marks['tool_name']} is: {state}.] {text}" if state else text
