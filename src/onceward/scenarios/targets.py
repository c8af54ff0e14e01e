"""The targets that scenarios run against: the app in this checkout, or a deployment."""

import asyncio
import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Literal

from onceward._base.json_values import Json
from onceward.agents.default_model import chosen_model
from onceward.agents.offline import OfflineProvider
from onceward.definition.specs import Model
from onceward.results import EffectRecord
from onceward.runtime import options
from onceward.runtime.runtime import Runtime
from onceward.scenarios import replies
from onceward.scenarios.playing import ScenarioResult, Stream, play
from onceward.scenarios.shape import Completion, Scenario
from onceward.store.paging import MAX_PAGE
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
        clock = _Clock(scenario.now)
        definition = _loaded(entry).compiled({"env": env, "model": model, "now": clock})
        if not (model or any(agent.model for agent in definition.agents.values())):
            model, _ = chosen_model(env.get("ONCEWARD_PROVIDER"), env.get("ONCEWARD_MODEL"), env)
        definition = options.applied(definition, {"model": model, "presentation_model": model})
        if self.replies == "record":
            definition = replies.recording(definition, recorded)
        async with await Runtime.create(
            config=replace(definition, fillers=None),
            session_store="sqlite://",
            env=env,
            now=clock,
            worker=False,  # Due work is done at each `wait` and `complete`, so that runs repeat.
        ) as runtime:
            verdict = await play(scenario, _Local(runtime, clock))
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
        async with await Runtime.create(config=load(None).compiled({}), worker=False) as runtime:
            return [step async for step in runtime.internal.timeline(session_id, None)]


class _Clock:
    """The system's clock, set ahead to a scenario's `now` and by each of its waits."""

    def __init__(self, start: datetime | None) -> None:
        self.ahead = start - datetime.now(UTC) if start else timedelta()

    def __call__(self) -> datetime:
        return datetime.now(UTC) + self.ahead


class _Local:
    """A runtime in this process, as a scenario's target."""

    allows_effects = True
    longest_wait = timedelta.max
    patience = 0.0

    def __init__(self, runtime: Runtime, clock: _Clock) -> None:
        self.stream: Stream = runtime.stream
        self._runtime = runtime
        self._ledger = runtime.ledger
        self._clock = clock

    async def memory(self, store: str, session_id: str) -> Json | None:
        return await self._runtime.internal.memory_record(store, session_id, None)

    async def effects(self, user_id: str) -> list[EffectRecord]:
        return await self._ledger.list(user_id=user_id, limit=MAX_PAGE)

    async def wait(self, length: timedelta) -> None:
        """Stop the clock at each scheduled time on the way, as a running worker would."""
        end = self._clock() + length
        scheduled = await self._ledger.list(state="scheduled", limit=MAX_PAGE)
        for stop in sorted({end, *(e.run_at for e in scheduled if e.run_at and e.run_at < end)}):
            self._clock.ahead += max(stop - self._clock(), timedelta())
            await self._ledger.run_due()

    async def complete(self, ref: str, completion: Completion) -> None:
        await self._ledger.complete(ref=ref, **dict(completion))
        await self._ledger.run_due()

    async def remove(self, session_id: str) -> None:
        """Do nothing, because the whole database goes with the runtime."""


class Deployment:
    """A deployed environment, as a scenario's target."""

    longest_wait = timedelta(minutes=1)
    patience = 10.0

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

    async def effects(self, user_id: str) -> list[EffectRecord]:
        page = await self._remote.get("/v1/effects", userId=user_id, limit=MAX_PAGE)
        return [EffectRecord.model_validate(each) for each in page["items"]]

    async def wait(self, length: timedelta) -> None:
        await asyncio.sleep(length.total_seconds())

    async def complete(self, ref: str, completion: Completion) -> None:
        await self._remote.post("/v1/effects/complete", {"ref": ref, **dict(completion)})

    async def remove(self, session_id: str) -> None:
        await self._remote.clear_session(session_id)

    async def timeline(self, session_id: str) -> list[Json]:
        """Return all the steps of a session in the deployment."""
        route = f"/v1/sessions/{segment(session_id)}/events"
        pages = [await self._remote.get(route)]
        while cursor := pages[-1]["next"]:
            pages.append(await self._remote.get(route, cursor=cursor))
        return [step for page in pages for step in page["items"]]
