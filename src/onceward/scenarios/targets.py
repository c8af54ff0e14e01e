"""The targets that scenarios run against: the app in this checkout, or a deployment."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

from onceward._base.json_values import Json
from onceward.agents.default_model import chosen_model
from onceward.agents.offline import OfflineProvider
from onceward.definition.specs import Model
from onceward.runtime import options
from onceward.runtime.runtime import Runtime
from onceward.scenarios import replies
from onceward.scenarios.playing import ScenarioResult, Stream, play
from onceward.scenarios.shape import Scenario
from onceward.workspace.apps import load
from onceward.workspace.client import segment
from onceward.workspace.layout import app_folder
from onceward.workspace.remote import Remote

Replies = Literal["replay", "record", "live"]

_loaded = cache(load)


@dataclass
class Checkout:
    """The app in this checkout. Each scenario gets a new runtime and an in-memory database."""

    replies: Replies

    async def run(self, scenario: Scenario, path: Path | None) -> ScenarioResult:
        """Run a scenario, replaying or recording the model's replies next to the file `path`.

        A replay fails if the app asks the model more or fewer times than were recorded.
        """
        root = app_folder(path.resolve()) if path else None
        entry = (root or Path()) / scenario.app if scenario.app else root
        env, recorded = {**os.environ, **scenario.env}, list[Json]()
        has_recording = path and self.replies == "replay" and replies.beside(path).exists()
        script = replies.replayed(path) if path and has_recording else None
        available = len(script.replies) if script else 0
        model = script or (Model(OfflineProvider) if scenario.model else None)
        definition = _loaded(entry).compiled({"env": env, "model": model})
        if not (model or any(agent.model for agent in definition.agents.values())):
            model, _ = chosen_model(env.get("ONCEWARD_PROVIDER"), env.get("ONCEWARD_MODEL"), env)
        definition = options.applied(definition, {"model": model, "presentation_model": model})
        if self.replies == "record":
            definition = replies.recording(definition, recorded)
        async with await Runtime.create(
            config=replace(definition, fillers=None), session_store="sqlite://", env=env
        ) as runtime:
            verdict = await play(scenario, _Local(runtime))
        if path and self.replies == "record" and not verdict.failure:
            replies.write(path, recorded)
        asked = len(script.requests) if script else 0
        if asked > available or (asked < available and not verdict.failure):
            stale = (
                f"The model was asked {asked} times, but {available} replies are recorded. "
                "Use --record to record them again."
            )
            return ScenarioResult("\n".join(filter(None, [verdict.failure, stale])))
        return verdict

    async def timeline(self, session_id: str) -> list[Json]:
        """Return the steps of a session in the app's usual database."""
        async with await Runtime.create(config=load(None).compiled({})) as runtime:
            return [step async for step in runtime.internal.timeline(session_id, None)]


class _Local:
    """A runtime in this process, as a scenario's target."""

    allows_effects = True

    def __init__(self, runtime: Runtime) -> None:
        self.stream: Stream = runtime.stream
        self._runtime = runtime

    async def memory(self, store: str, session_id: str) -> Json | None:
        return await self._runtime.internal.memory_record(store, session_id, None)


class Deployment:
    """A deployed environment, as a scenario's target."""

    def __init__(self, remote: Remote, allows_effects: bool) -> None:
        self.stream: Stream = remote
        self.allows_effects = allows_effects
        self._remote = remote

    async def run(self, scenario: Scenario, path: Path | None) -> ScenarioResult:
        """Run a scenario. `path` is unused, because a deployment always calls its own model."""
        return await play(scenario, self)

    async def memory(self, store: str, session_id: str) -> Json | None:
        """Return the record that a session sees in a memory store, or None if there is none."""
        found = await self._remote.get(f"/v1/memory/{segment(store)}", sessionId=session_id)
        record: Json | None = found["data"]
        return record

    async def timeline(self, session_id: str) -> list[Json]:
        """Return all the steps of a session in the deployment."""
        route = f"/v1/sessions/{segment(session_id)}/events"
        pages = [await self._remote.get(route)]
        while cursor := pages[-1]["next"]:
            pages.append(await self._remote.get(route, cursor=cursor))
        return [step for page in pages for step in page["items"]]
