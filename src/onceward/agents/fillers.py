"""Sends short filler messages to a user who is waiting for a slow turn.

Fillers are stream events only, and never become part of the conversation.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from onceward._base.json_values import Json
from onceward.agents.model_call import ask
from onceward.context import Remarks, TurnContext
from onceward.definition.specs import Fillers, Model
from onceward.errors import OncewardError
from onceward.results import StreamEvent

_BRIEF = (
    "The assistant in this conversation is still working on the last request. Write one short "
    "sentence, in the user's language, that asks them to wait. Do not answer, and promise nothing."
)


def fill(
    rule: Fillers, model: Model | None, scope: TurnContext, said: Callable[[], list[Json]]
) -> None:
    """Send fillers in the background until the turn emits its first text or its result.

    `said` returns the conversation so far, from which a model writes fillers if the rule has no
    fixed messages.
    """
    task = asyncio.create_task(_run(rule, rule.model or model, scope, said))

    def stop(event: StreamEvent) -> None:
        if event.type in ("text", "result"):
            task.cancel()

    scope.listeners = (stop, *scope.listeners)


async def _run(
    rule: Fillers, model: Model | None, scope: TurnContext, said: Callable[[], list[Json]]
) -> None:
    loop = asyncio.get_running_loop()
    sent: list[str] = []
    first = loop.time() + rule.initial_delay_ms / 1000
    for number in range(rule.max_count):
        await asyncio.sleep(first + number * rule.interval_ms / 1000 - loop.time())
        if rule.messages:
            text = rule.messages[number % len(rule.messages)]
        else:
            text = (
                await _written(rule, model, scope, said(), sent)
                if model and said() and not scope.hides_thoughts
                else ""
            )
        if text:
            sent.append(text)
            scope.emit("filler", text=text)


async def _written(
    rule: Fillers, model: Model, scope: TurnContext, said: list[Json], sent: list[str]
) -> str:
    """Return a filler that a model wrote, or an empty string if the model fails or is too slow."""
    spoken = [f"{m['role']}: {m['content']}" for m in said if m["role"] != "tool" and m["content"]]
    lines = [
        *spoken[max(0, len(spoken) - rule.context_window) :],
        *(f"assistant: {s}" for s in sent),
    ]
    request = [
        {"role": "system", "content": _BRIEF},
        {"role": "user", "content": "\n".join(lines) or "(The conversation is not shown.)"},
    ]
    with suppress(TimeoutError, OncewardError):
        async with asyncio.timeout(rule.model_timeout):
            reply = await ask(model, request, replace(scope, remarks=Remarks()), tools=[])
            return "" if reply["metadata"].get("offline") else str(reply["content"]).strip()
    return ""
