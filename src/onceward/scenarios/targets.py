"""The targets that scenarios run against: the app in this checkout, or a deployment."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Literal

from onceward._base.json_values import Json
from onceward.agents.default_model import chosen_model
from onceward.agents.offline import OfflineProvider
from onceward.agents.providers import uses_language_model
from onceward.definition.specs import Definition, Model
from onceward.results import EffectRecord
from onceward.runtime.options import AnyModel, applied, resolved_model
from onceward.runtime.runtime import Runtime
from onceward.scenarios import replies
from onceward.scenarios.playing import Stream, play
from onceward.scenarios.report import Run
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
    model: AnyModel | None = None
    """The model to use in place of the app's own."""
    user_model: AnyModel | None = None
    """The model that plays simulated users. The default is the assistant's."""

    async def run(self, scenario: Scenario, path: Path | None) -> Run:
        """Run a scenario, replaying or recording the models' replies next to the file `path`.

        A replay fails if a model is asked more or fewer times than were recorded.
        """
        env, clock = {**os.environ, **scenario.env}, _Clock(scenario.now)
        is_replay = path and self.replies == "replay" and replies.beside(path).exists()
        scripts = [replies.replayed(path, by) for by in (None, "user") if path and is_replay]
        available = [len(script.replies) for script in scripts]
        user: Model
        if scripts:
            model, user = scripts
            definition = _compiled(scenario, path, env, clock, model)
        else:
            own = Model(OfflineProvider) if scenario.model else resolved_model(self.model, env)
            definition = _compiled(scenario, path, env, clock, own)
            user = _user_model(scenario, self.user_model, env, definition)
        recorded: list[Json] = []
        if self.replies == "record":
            definition = replies.recording(definition, recorded)
            user = (
                replies.recorded(user, recorded, by="user") if uses_language_model(user) else user
            )
        async with await Runtime.create(
            config=replace(definition, fillers=None),
            session_store="sqlite://",
            env=env,
            now=clock,
            worker=False,  # Due work is done at each `wait` and `complete`, so that runs repeat.
        ) as runtime:
            run = await play(scenario, _Local(runtime, clock), user)
        run.is_replay = bool(scripts)
        if path and self.replies == "record" and not run.failure:
            replies.write(path, recorded)
        for whose, script, count in zip(("The", "The user's"), scripts, available, strict=False):
            if (asked := len(script.requests)) > count or (asked < count and not run.failure):
                stale = (
                    f"{whose} model was asked {asked} times, but {count} replies are recorded. "
                    "Use --record to record them again."
                )
                run.failure = "\n".join(filter(None, [run.failure, stale]))
        return run

    async def timeline(self, session_id: str) -> list[Json]:
        """Return the steps of a session in the app's usual database."""
        async with await Runtime.create(config=load(None).compiled({}), worker=False) as runtime:
            return [step async for step in runtime.internal.timeline(session_id, None)]


def _compiled(
    scenario: Scenario,
    path: Path | None,
    env: Mapping[str, str],
    clock: "_Clock",
    model: Model | None,
) -> Definition:
    """Return a scenario's app, with `model` if one is given, or a default if the app has none."""
    root = app_folder(path.resolve()) if path else None
    entry = (root or Path()) / scenario.app if scenario.app else root
    definition = _loaded(entry).compiled({"env": env, "model": model, "now": clock})
    if not (model or any(agent.model for agent in definition.agents.values())):
        model = _default_model(env)
    return applied(definition, {"model": model, "presentation_model": model})


def _default_model(env: Mapping[str, str]) -> Model:
    return chosen_model(env.get("ONCEWARD_PROVIDER"), env.get("ONCEWARD_MODEL"), env)[0]


def _user_model(
    scenario: Scenario, name: AnyModel | None, env: Mapping[str, str], app: Definition | None = None
) -> Model:
    """Return the model that is named, or else the app's, or else one that `env` has a key for."""
    if not any(step.simulate for step in scenario.steps):
        return Model(OfflineProvider)
    own = (agent.model for agent in app.agents.values()) if app else ()
    usable = (model for model in own if model and uses_language_model(model))
    return resolved_model(name, env) or next(usable, None) or _default_model(env)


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

    def __init__(self, remote: Remote, allows_effects: bool, user_model: str | None) -> None:
        self.stream: Stream = remote
        self.allows_effects = allows_effects
        self._remote = remote
        self._user_model = user_model

    async def run(self, scenario: Scenario, path: Path | None) -> Run:
        """Run a scenario. `path` is unused, because a deployment always calls its own model."""
        return await play(scenario, self, _user_model(scenario, self._user_model, os.environ))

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
