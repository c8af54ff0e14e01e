"""Keeps the model connections that each app has been granted, decrypted, in this process."""

import logging
from collections import defaultdict

from onceward.agents.providers import connection_variables
from onceward.errors import OncewardError
from onceward.platform.store import access
from onceward.platform.vault import Vault
from onceward.store.database import Database

log = logging.getLogger("agent_platform")


class GrantedConnections:
    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._variables: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._unreadable: set[str] = set()

    def variables_of(self, app: str) -> dict[str, str]:
        """Return the variables that hold an app's connections. `refresh` changes them in place."""
        return self._variables[app]

    async def refresh(self) -> None:
        """Read the grants again. A connection that cannot be decrypted counts as not granted."""
        granted: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for app, name, encrypted in await self._database.read(access.grants):
            try:
                key, url = self._vault.decrypt(encrypted)
            except OncewardError as error:
                if encrypted not in self._unreadable:
                    self._unreadable.add(encrypted)
                    log.error("The connection %s cannot be read. %s", name, error)
                continue
            # The URL is set even when it is empty. Otherwise an app could supply a URL of its own
            # and have the operator's key sent there.
            granted[app] |= dict(zip(connection_variables(name), (key, url or ""), strict=True))
        for app in {*granted, *self._variables}:
            self._variables[app].clear()
            self._variables[app].update(granted[app])
