"""Records a model's replies next to a scenario, so that it can be replayed without an API key."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import Field, JsonValue

from onceward._base.json_values import Json, as_text
from onceward.config.document import Document
from onceward.config.mistakes import Mistakes
from onceward.definition.settings import Declared
from onceward.definition.specs import AgentSpec, Definition, Model
from onceward.errors import config_error
from onceward.llm import pipeline
from onceward.llm.calls import read_arguments, tool_call, tool_calls
from onceward.llm.defaults import Step
from onceward.llm.registry import Plugins
from onceward.testing import ScriptedModel


class _Call(Declared):
    tool: str
    arguments: JsonValue = Field(default={}, description="As text, if they were not valid.")


class _Reply(Declared):
    by: Literal["user"] | None = None
    text: str | None = ""
    calls: tuple[_Call, ...] = ()


def beside(scenario: Path) -> Path:
    """Return the path of the file that holds a scenario's recorded replies."""
    return scenario.with_suffix(".replies.json")


def write(scenario: Path, replies: list[Json]) -> None:
    """Save a scenario's replies.

    Each has `text`, and `calls` with a `tool` and its `arguments`. A simulated user's have `by`.
    """
    beside(scenario).write_bytes(orjson.dumps(replies, option=orjson.OPT_INDENT_2) + b"\n")


def replayed(scenario: Path, by: str | None = None) -> ScriptedModel:
    """Return a model that gives the recorded replies of the app's models, or those `by` a user."""
    mistakes = Mistakes(document := Document.read(beside(scenario)))
    if not isinstance(document.value, list):
        raise config_error([f"{beside(scenario)} is damaged. Record it again."])
    saved = [mistakes.read(_Reply, each, n) for n, each in enumerate(document.value)]
    mistakes.raise_any()
    return ScriptedModel(
        *(
            [reply.text or "", *(tool_call("", c.tool, as_text(c.arguments)) for c in reply.calls)]
            for reply in saved
            if reply and reply.by == by
        )
    )


def recording(definition: Definition, into: list[Json]) -> Definition:
    """Return a copy of `definition` whose models append each of their replies to `into`."""

    def agent(spec: AgentSpec) -> AgentSpec:
        model, presenter = (m and recorded(m, into) for m in (spec.model, spec.presentation_model))
        return replace(spec, model=model, presentation_model=presenter)

    return definition.with_agents(agent)


def recorded(model: Model, into: list[Json], **marks: str) -> Model:
    """Return a model that appends each reply of `model` to `into`, with these `marks`."""
    others = tuple(recorded(each, into, **marks) for each in model.fallbacks)
    config = {"recorded": model, "into": into, "marks": marks, "max_retries": 0}
    return Model(_Recorder, config, others, model.price)


class _Recorder:
    """A provider that forwards each request to the real model and records the reply."""

    name = "recorder"

    async def call_api_async(self, native: list[Json], state: Json) -> Step:
        asked = dict(state["config"])
        model, into, marks, _ = map(asked.pop, ("recorded", "into", "marks", "max_retries"))
        config = {**asked, **model.settings()}
        *_, reply = await pipeline.send(Plugins(model.provider), native, config)
        calls = [
            {"tool": c["function"]["name"], "arguments": _arguments(c)} for c in tool_calls(reply)
        ]
        into.append({**marks, "text": reply["content"], "calls": calls})
        return [], [reply], [*native, reply], state


def _arguments(call: Json) -> Any:
    try:
        return read_arguments(call)
    except ValueError:
        return call["function"]["arguments"]
