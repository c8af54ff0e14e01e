"""Starts the platform, serves its API, and shuts it down in order."""

import asyncio
import fcntl
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from onceward.errors import config_error
from onceward.platform import keys
from onceward.platform.api.access import access_routes
from onceward.platform.api.authorization import Authorizer
from onceward.platform.api.gateway import Gateway
from onceward.platform.api.releases import release_routes
from onceward.platform.release import PlatformResources
from onceward.platform.sandboxes.base import Sandbox
from onceward.platform.store.schema import PLATFORM
from onceward.platform.supervisor import Supervisor
from onceward.server.access.limits import Capacity
from onceward.server.access.logins import Logins
from onceward.server.listening import listen, url_of
from onceward.server.routes.console import console_routes
from onceward.server.site import site
from onceward.store.connect import open_database


async def serve(
    listener: socket.socket,
    data: Path,
    database_url: str,
    sandbox: Sandbox,
    libraries: Sequence[Path],
) -> None:
    """Serve the platform on `listener` until the process is told to stop.

    `data` is the folder for the platform's key and caches, which only one platform can use at a
    time. `libraries` are the `config.yml` files whose tools every app can list.
    """
    url = url_of(listener)
    with _lock_data_folder(data):
        await sandbox.prepare()
        database = await open_database(database_url, "", "", PLATFORM)
        try:
            secret = keys.secret_key(data)
            resources = PlatformResources(database, sandbox, data, url, secret, libraries)
            supervisor = Supervisor(resources)
            await _unlock(supervisor)
            key_check = Authorizer(database, await keys.admin_key_hash(database)).admits
            routes = release_routes(supervisor), access_routes(supervisor)
            ping = partial(database.read, lambda sql: sql.one("SELECT 1"))
            own = site("Onceward", ping, *routes, console_routes(is_platform=True))
            gateway = Gateway(supervisor, own, key_check, Logins(database, secret))
            protected = Capacity(gateway, os.environ)
            reconciling = asyncio.create_task(supervisor.reconcile())
            print(
                sandbox.notice, f"The platform is at {url}", sep="\n", file=sys.stderr, flush=True
            )
            try:
                await listen(protected, listener, supervisor.end_streams)
            finally:
                reconciling.cancel()
                await supervisor.close()
        finally:
            await database.close()


async def _unlock(supervisor: Supervisor) -> None:
    """Check the secret key, after moving the database over from any previous one."""
    previous_key = keys.previous_secret_key()
    await supervisor.database.write(lambda sql: supervisor.vault.unlock(sql, previous_key))
    if previous_key:
        notice = "The database now uses the new secret key. Remove ONCEWARD_PREVIOUS_SECRET_KEY."
        print(notice, file=sys.stderr)


@contextmanager
def _lock_data_folder(data: Path) -> Iterator[None]:
    data.mkdir(0o700, parents=True, exist_ok=True)
    with (data / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise config_error(
                [f"Another platform uses {data}. Give each its own --data."]
            ) from None
        yield
