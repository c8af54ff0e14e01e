"""Starts the platform, serves its API, and shuts it down in order."""

import asyncio
import fcntl
import os
import secrets
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from onceward.errors import config_error
from onceward.platform.api.access import access_routes
from onceward.platform.api.authorization import Authorizer
from onceward.platform.api.gateway import Gateway
from onceward.platform.api.releases import release_routes
from onceward.platform.release import PlatformResources
from onceward.platform.sandboxes.base import Sandbox
from onceward.platform.store import access
from onceward.platform.store.schema import PLATFORM
from onceward.platform.supervisor import Supervisor
from onceward.runtime.options import MIN_KEY_LENGTH
from onceward.server.access.limits import Capacity
from onceward.server.access.logins import Logins
from onceward.server.routes.console import console_routes
from onceward.server.serve import listen, url_of
from onceward.server.site import site
from onceward.store.connect import open_database
from onceward.store.credentials import hashed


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
            resources = PlatformResources(database, sandbox, data, url, _secret(data), libraries)
            supervisor = Supervisor(resources)
            key_check = Authorizer(database, await _admin_hash(supervisor)).admits
            routes = release_routes(supervisor), access_routes(supervisor)
            ping = partial(database.read, lambda sql: sql.one("SELECT 1"))
            own = site("Onceward", ping, *routes, console_routes(is_platform=True))
            gateway = Gateway(supervisor, own, key_check, Logins(database, resources.secret))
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


def _secret(data: Path) -> str:
    """Return the key that encrypts stored secrets, creating `secret.key` if none is configured.

    The key is never kept in the database.
    """
    if given := _key_from_env("ONCEWARD_SECRET_KEY"):
        return given
    if not (path := data / "secret.key").exists():
        path.touch(0o600)
        path.write_text(secrets.token_urlsafe(32))
    return path.read_text().strip()


async def _admin_hash(supervisor: Supervisor) -> str:
    """Check that the encryption key fits the database, and return the hash of the admin key.

    Without ONCEWARD_ADMIN_KEY, the first start generates an admin key and prints it once.
    """
    database, cipher = supervisor.database, supervisor.cipher
    if not cipher.open(
        await database.write(lambda q: access.get_or_set(q, "seal", cipher.close("seal")))
    ):
        raise config_error(
            [
                "This database was encrypted with a different key. Restore the original "
                "ONCEWARD_SECRET_KEY, or the original secret.key in the --data folder."
            ]
        )
    if given := _key_from_env("ONCEWARD_ADMIN_KEY"):
        return hashed(given)
    generated = access.new_key()
    stored = await database.write(lambda sql: access.get_or_set(sql, "admin", hashed(generated)))
    if stored == hashed(generated):
        print(f"The admin key, shown only now: {generated}", file=sys.stderr)
    return stored


def _key_from_env(name: str) -> str:
    if (key := os.environ.get(name, "").strip()) and len(key) < MIN_KEY_LENGTH:
        raise config_error([f"{name} must have {MIN_KEY_LENGTH} characters or more."])
    return key
