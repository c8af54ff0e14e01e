"""A user whom a model plays. It sees what a person at a terminal would, and answers in words."""

import re

from onceward._base.json_values import Json, as_text
from onceward.agents.providers import uses_language_model
from onceward.definition.specs import Model
from onceward.errors import ErrorCode, OncewardError
from onceward.llm import ConfigError, ProviderError, pipeline
from onceward.llm.registry import Plugins
from onceward.result_text import words_of
from onceward.results import Result
from onceward.scenarios.shape import Simulation, Step

DONE = "[DONE]"

_PROMPT = f"""You play a customer who is chatting with a company's assistant, in a test of that \
assistant. Stay in your role: you are never the assistant.

Who you are: {{persona}}
What you want: {{goal}}
What you know: {{knows}}

Write only the customer's next message, in a sentence or two. Give a fact when it is needed, and \
make none up. When you have what you want, or it is clear that you will not get it, write only \
{DONE}."""
_GREETING = "Hello. How can I help?"
_HOW_TO_APPROVE = "(Answer with only yes or no: would you approve exactly this?)"
_HOW_TO_CHOOSE = "(To choose, answer with only the option's number.)"
_HOW_TO_CHOOSE_SEVERAL = "(To choose, answer with only the options' numbers, with commas between.)"
_YES = re.compile(r"\W*yes\b(?!.*\b(but|except|however|instead)\b)", re.IGNORECASE | re.DOTALL)
_NO = re.compile(r"\W*no\b(?! \w)", re.IGNORECASE)
"""Any other answer, such as "Yes, but make it 50" or "No problem", is sent as a message."""


class SimulatedUser:
    """Gives the steps of one simulated conversation, one at a time."""

    def __init__(self, simulation: Simulation, model: Model) -> None:
        self._simulation = simulation
        self._model = model
        self._turns_left = simulation.max_turns
        self._messages: list[Json] = []
        self.last_words = ""

    async def next_step(self, last: Result | None) -> Step | None:
        """Return what the user does after the app's `last` result, or None if they have finished.

        Raises:
            OncewardError: If the model that plays the user fails.
        """
        if not self._turns_left:
            return None
        self._turns_left -= 1
        opening = None if self._messages else self._simulation.opening
        self._messages.append({"role": "user", "content": _as_seen(last)})
        said = opening or await self._ask()
        self._messages.append({"role": "assistant", "content": said})
        if DONE in said:
            self._turns_left, said = 0, said.replace(DONE, "").strip()
            is_awaited = not self.last_words or (last and (last.confirmation or last.selection))
            if not (said and is_awaited):
                return None
        self.last_words = said
        if last and last.confirmation and (_YES.match(said) or _NO.match(said)):
            return Step(confirm=bool(_YES.match(said)))
        return Step(say=said)  # The runtime itself reads an option's number or label.

    async def _ask(self) -> str:
        who, model = self._simulation, self._model
        if not uses_language_model(model):
            message = "A simulated user needs a language model. Name one with --user-model."
            raise OncewardError(ErrorCode.MODEL_NOT_CONFIGURED, message)
        knows = as_text(who.knows) if who.knows else "Nothing more."
        prompt = _PROMPT.format(persona=who.persona, goal=who.goal, knows=knows)
        messages = [{"role": "system", "content": prompt}, *self._messages]
        try:
            config = {**model.settings(), "tools": []}
            *_, reply = await pipeline.send(Plugins(model.provider), messages, config)
        except (ConfigError, ProviderError) as error:
            message = f"The model that plays the user failed: {error}"
            raise OncewardError(ErrorCode.MODEL_UNAVAILABLE, message) from error
        return str(reply["content"]).strip() or DONE


def _as_seen(result: Result | None) -> str:
    """Return the app's words, and how to answer if they end in a question with fixed answers."""
    if not result:
        return _GREETING
    hint = _HOW_TO_APPROVE if result.confirmation else ""
    if result.selection:
        hint = _HOW_TO_CHOOSE_SEVERAL if result.selection.many else _HOW_TO_CHOOSE
    return f"{words_of(result)}\n\n{hint}".strip() or "(The assistant said nothing.)"
