"""Records a model's replies next to a scenario, so that it can be replayed without an API key."""

from dataclasses import replace
from pathlib import Path

import orjson

from onceward._base.json_values import Json, dumps
from onceward.config.document import Document
from onceward.definition.specs import AgentSpec, Definition, Model
from onceward.errors import config_error
from onceward.llm import pipeline
from onceward.llm.calls import read_arguments, tool_call, tool_calls
from onceward.llm.defaults import Step
from onceward.llm.registry import Plugins
from onceward.testing import ScriptedModel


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
    try:
        return ScriptedModel(
            *(
                [
                    reply.get("text", ""),
                    *(
                        tool_call("", call["tool"], dumps(call["arguments"]))
                        for call in reply.get("calls", ())
                    ),
                ]
                for reply in Document.read(beside(scenario)).value
                if reply.get("by") == by
            )
        )
    except (AttributeError, LookupError, TypeError):
        raise config_error([f"{beside(scenario)} is damaged. Record it again."]) from None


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
            {"tool": c["function"]["name"], "arguments": read_arguments(c)}
            for c in tool_calls(reply)
        ]
        into.append({**marks, "text": reply["content"], "calls": calls})
        return [], [reply], [*native, reply], state
