"""Making what runs in this process match what the database says should run.

An environment is pointed at a release only once that is healthy here. Other replicas, and this one
after a restart, find the change and follow it.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import orjson

from onceward._base.encryption import Cipher
from onceward._base.json_values import Json
from onceward.agents.providers import connection_variables
from onceward.errors import OncewardError, config_error
from onceward.platform.release import Release, Site
from onceward.platform.sandbox_keeper import MAX_BACK_OFF
from onceward.platform.store import access, apps
from onceward.platform.store.apps import Environment
from onceward.server.logs import Logs
from onceward.store.database import Sql
from onceward.workspace.archive import Archive

T = TypeVar("T")

INTERVAL = 1.0
STARTS_AT_ONCE = 4

log = logging.getLogger("agent_platform")


@dataclass
class Slot:
    """One environment in this process."""

    release: Release | None = None
    release_id: str | None = None
    error: str | None = None
    failures: int = 0
    retry_at: float = 0
    logs: Logs = field(default_factory=Logs)
    changing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Supervisor:
    def __init__(self, site: Site) -> None:
        self.database = site.database
        self.seal = Cipher(site.secret, "platform")
        self.slots: defaultdict[tuple[str, str], Slot] = defaultdict(Slot)
        self._site = site
        self._connections: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._starts = asyncio.Semaphore(STARTS_AT_ONCE)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def release(
        self,
        app: str,
        name: str,
        archive: Archive,
        variables: Mapping[str, str],
        commit: Callable[[Sql, str], T],
    ) -> T:
        """Start a release. If it is healthy, have `commit` store its id, and move traffic to it."""
        return await asyncio.shield(
            self._spawn(self._release(app, name, archive, variables, commit))
        )

    async def version(self, wanted: Environment) -> tuple[Archive, dict[str, str]]:
        """The archive and the variables that an environment runs with."""
        number = wanted.versions[-1]
        if not (
            found := await self.database.read(lambda sql: apps.version(sql, wanted.app, number))
        ):
            raise config_error([f"{wanted.app} has no version {number}."])
        variables = orjson.loads(self.seal.open(wanted.variables or found[1]) or "")
        return await asyncio.to_thread(Archive, found[0]), variables

    async def follow(self, app: str, name: str) -> Slot:
        """Bring one environment into line, unless it has failed to start too lately."""
        async with (slot := self.slots[app, name]).changing:
            desired = await self.database.read(lambda sql: apps.environment(sql, app, name))
            if not desired or not desired.release:
                await self._swap(slot, None, None)
            elif desired.release != slot.release_id and _now() >= slot.retry_at:
                try:
                    release = await self._started(app, name, *await self.version(desired))
                except (OncewardError, OSError) as error:
                    slot.error, slot.failures = str(error), slot.failures + 1
                    slot.retry_at = _now() + min(MAX_BACK_OFF, 2 ** min(slot.failures, 10))
                else:
                    self._swap(slot, release, desired.release)
        return slot

    def standing(self, desired: Environment) -> Json:
        slot = self.slots[desired.app, desired.name]
        error = slot.error or (slot.release and slot.release.guest.error)
        if not desired.release:
            status, error = "stopped", None
        elif error:
            status = "failing"
        else:
            status = "running" if slot.release_id == desired.release else "starting"
        return {
            "appId": desired.app,
            "name": desired.name,
            "description": desired.description,
            "version": desired.versions[-1],
            "previousVersion": desired.versions[-2] if desired.versions[1:] else None,
            "status": status,
            "error": error,
        }

    async def reconcile(self) -> None:
        """For as long as the platform runs."""
        while True:
            try:
                await self.refresh_connections()
                desired = {
                    (e.app, e.name): e.release for e in await self.database.read(apps.environments)
                }
            except OncewardError as error:
                log.warning("The desired state cannot be read. %s", error)
            else:
                for key in {*desired, *self.slots}:
                    slot = self.slots[key]
                    if desired.get(key) != slot.release_id and not slot.changing.locked():
                        self._spawn(self.follow(*key))
            await asyncio.sleep(INTERVAL)

    async def refresh_connections(self) -> None:
        granted: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for app, name, sealed in await self.database.read(access.grants):
            # Both are always set, so that an app cannot send the key to an address of its own.
            key, url = orjson.loads(self.seal.open(sealed) or "")
            granted[app] |= dict(zip(connection_variables(name), (key, url or ""), strict=True))
        for app in {*granted, *self._connections}:
            self._connections[app].clear()
            self._connections[app].update(granted[app])

    def end_streams(self) -> None:
        for slot in self.slots.values():
            slot.logs.close()

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        await asyncio.gather(*(self._swap(slot, None, None) for slot in self.slots.values()))

    async def _release(
        self,
        app: str,
        name: str,
        archive: Archive,
        variables: Mapping[str, str],
        commit: Callable[[Sql, str], T],
    ) -> T:
        async with (slot := self.slots[app, name]).changing:
            release, id = await self._started(app, name, archive, variables), secrets.token_hex(8)
            try:
                committed = await self.database.write(lambda sql: commit(sql, id))
            except BaseException:
                await release.stop()
                raise
            self._swap(slot, release, id)
            return committed

    async def _started(
        self, app: str, name: str, archive: Archive, variables: Mapping[str, str]
    ) -> Release:
        release = Release(self._site, app, name, logs := self.slots[app, name].logs)
        try:
            async with self._starts:
                await release.start(archive, variables, self._connections[app])
        except OncewardError as error:
            logs.note("platform", "ERROR", error.message)
            raise
        logs.note("platform", "INFO", "A release has started.")
        return release

    def _swap(self, slot: Slot, release: Release | None, id: str | None) -> "asyncio.Future[Any]":
        """New requests go to `release` at once. The future is the old one's draining."""
        old, slot.release, slot.release_id = slot.release, release, id
        slot.error, slot.failures, slot.retry_at = None, 0, 0
        if release:
            release.take_traffic()
        return self._spawn(old.stop() if old else asyncio.sleep(0))

    def _spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


def _now() -> float:
    return asyncio.get_running_loop().time()
