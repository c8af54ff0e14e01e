"""Keeps the releases that run in this process in line with the desired state in the database.

An environment is pointed at a new release only after that release has started successfully here.
Other replicas, and this replica after a restart, read the change from the database and follow it.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from onceward._base.json_values import Json
from onceward._base.retry import backoff
from onceward.errors import OncewardError, config_error
from onceward.platform.connections import GrantedConnections
from onceward.platform.release import PlatformResources, Release
from onceward.platform.sandbox_keeper import MAX_BACK_OFF
from onceward.platform.store import apps
from onceward.platform.store.apps import Environment
from onceward.platform.vault import Vault
from onceward.server.logs import Logs
from onceward.store.database import Sql
from onceward.workspace.archive import Archive

T = TypeVar("T")

INTERVAL = 1.0
"""Seconds between two readings of the desired state."""
STARTS_AT_ONCE = 4

log = logging.getLogger("agent_platform")


@dataclass
class EnvironmentState:
    """What this process is running for one environment."""

    release: Release | None = None
    release_id: str | None = None
    error: str | None = None
    """Why the desired release last failed to start."""
    failures: int = 0
    retry_at: float = 0
    """The time on the event loop's clock before which a failed start is not tried again."""
    logs: Logs = field(default_factory=Logs)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while the environment's release is being changed."""


@dataclass(frozen=True)
class Plan(Generic[T]):
    """A release to start, and how to store it once it is healthy."""

    archive: Archive
    variables: Mapping[str, str]
    commit: Callable[[Sql, str], T]
    """Is called in a transaction, with the new release's id."""


class Supervisor:
    """Starts, replaces and stops the releases of all environments in this process."""

    def __init__(self, resources: PlatformResources) -> None:
        self.database = resources.database
        self.vault = Vault(resources.secret)
        self.connections = GrantedConnections(self.database, self.vault)
        self.states: defaultdict[tuple[str, str], EnvironmentState] = defaultdict(EnvironmentState)
        """The state of each environment, by app id and environment name."""
        self._resources = resources
        self._starts = asyncio.Semaphore(STARTS_AT_ONCE)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def release(self, app: str, name: str, plan: Callable[[], Awaitable[Plan[T]]]) -> T:
        """Start a release for the environment `name`, and move traffic to it once it is healthy.

        `plan` is called once the environment's earlier changes have ended. Its `commit` is called
        before traffic moves, and that result is returned. If the start or the commit fails, the old
        release keeps serving. Cancelling the caller does not interrupt the change.
        """
        return await asyncio.shield(self._spawn(self._release(app, name, plan)))

    async def stop(self, app: str, name: str | None = None) -> None:
        """Stop an environment, or all of an app's, together with any release that is starting."""
        stored = await self.database.read(lambda sql: apps.environments(sql, app))
        every = {*(each.name for each in stored), *(key[1] for key in self.states if key[0] == app)}
        stopping = [self._spawn(self._stop(app, each)) for each in ([name] if name else every)]
        await asyncio.shield(asyncio.gather(*stopping))

    def forget_logs(self, app: str) -> None:
        """Erase the log entries that this process holds of an app."""
        for (owner, _), state in self.states.items():
            if owner == app:
                state.logs.forget(lambda _: True)

    async def version(self, wanted: Environment) -> tuple[Archive, dict[str, str]]:
        """Return the archive and the decrypted variables that an environment is to run with."""
        number = wanted.versions[-1]
        if not (
            found := await self.database.read(lambda sql: apps.version(sql, wanted.app, number))
        ):
            raise config_error([f"{wanted.app} has no version {number}."])
        variables = self.vault.decrypt(wanted.variables or found[1])
        return await asyncio.to_thread(Archive, found[0]), variables

    async def follow(self, app: str, name: str) -> EnvironmentState:
        """Start or stop an environment's release to match the database, and return its state.

        After a failed start, no new attempt is made until the back-off has passed.
        """
        async with (state := self.states[app, name]).lock:
            desired = await self.database.read(lambda sql: apps.environment(sql, app, name))
            if not desired or not desired.release:
                await self._end_release(state)
            elif desired.release != state.release_id and _now() >= state.retry_at:
                try:
                    release = await self._start_release(app, name, *await self.version(desired))
                except (OncewardError, OSError) as error:
                    state.error, state.failures = str(error), state.failures + 1
                    state.retry_at = _now() + backoff(state.failures, first=1, longest=MAX_BACK_OFF)
                else:
                    release.set_version(desired.versions[-1])
                    self._swap(state, release, desired.release)
        return state

    def status_of(self, desired: Environment) -> Json:
        """Return an environment's versions and its status in this process, as the API shows."""
        state = self.states[desired.app, desired.name]
        error = state.error or (state.release and state.release.keeper.error)
        if not desired.release:
            status, error = "stopped", None
        elif error:
            status = "failing"
        else:
            status = "running" if state.release_id == desired.release else "starting"
        return {
            "appId": desired.app,
            "name": desired.name,
            "description": desired.description,
            "version": desired.versions[-1],
            "previousVersion": desired.versions[-2] if desired.versions[1:] else None,
            "status": status,
            "error": error,
            "warnings": state.release.warnings if state.release else [],
        }

    async def reconcile(self) -> None:
        """Poll the database and follow every change in the desired state, until cancelled."""
        while True:
            try:
                await self.connections.refresh()
                desired = {
                    (e.app, e.name): e.release for e in await self.database.read(apps.environments)
                }
            except OncewardError as error:
                log.warning("The desired state cannot be read. %s", error)
            else:
                for key in {*desired, *self.states}:
                    state = self.states[key]
                    if desired.get(key) != state.release_id and not state.lock.locked():
                        self._spawn(self.follow(*key))
            await asyncio.sleep(INTERVAL)

    def end_streams(self) -> None:
        """End all streams, which would otherwise keep the server from shutting down."""
        for state in self.states.values():
            state.logs.close()
            if state.release:
                state.release.end_streams()

    async def close(self) -> None:
        """Wait for the changes in progress, and then stop every release."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        await asyncio.gather(*(self._swap(state, None, None) for state in self.states.values()))

    async def _release(self, app: str, name: str, plan: Callable[[], Awaitable[Plan[T]]]) -> T:
        async with (state := self.states[app, name]).lock:
            planned, id = await plan(), secrets.token_hex(8)
            release = await self._start_release(app, name, planned.archive, planned.variables)
            try:
                committed, desired = await self.database.write(
                    lambda sql: (planned.commit(sql, id), apps.environment(sql, app, name))
                )
            except BaseException:
                await release.stop()
                raise
            if desired:
                release.set_version(desired.versions[-1])
            self._swap(state, release, id)
            return committed

    async def _stop(self, app: str, name: str) -> None:
        # The first write lets other replicas stop at once. The second undoes a start in progress.
        await self.database.write(lambda sql: apps.stop(sql, app, name))
        async with (state := self.states[app, name]).lock:
            await self.database.write(lambda sql: apps.stop(sql, app, name))
            await self._end_release(state)

    async def _end_release(self, state: EnvironmentState) -> None:
        if state.release:
            state.logs.note("platform", "WARNING", "The environment has been stopped.")
        await self._swap(state, None, None)

    async def _start_release(
        self, app: str, name: str, archive: Archive, variables: Mapping[str, str]
    ) -> Release:
        release = Release(self._resources, app, name, logs := self.states[app, name].logs)
        try:
            async with self._starts:
                await release.start(archive, variables, self.connections.variables_of(app))
        except OncewardError as error:
            logs.note("platform", "ERROR", error.message)
            raise
        return release

    def _swap(
        self, state: EnvironmentState, release: Release | None, id: str | None
    ) -> "asyncio.Future[Any]":
        """Send new requests to `release`. Return a future that ends when the old one stops."""
        old, state.release, state.release_id = state.release, release, id
        state.error, state.failures, state.retry_at = None, 0, 0
        if release:
            release.take_traffic()
        return self._spawn(old.stop() if old else asyncio.sleep(0))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


def _now() -> float:
    return asyncio.get_running_loop().time()
