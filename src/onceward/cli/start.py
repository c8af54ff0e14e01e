"""Implements `onceward start`."""

import os
import socket
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from onceward._base.fast_loop import run_server
from onceward.cli.loading import with_model
from onceward.cli.running import run
from onceward.errors import config_error
from onceward.mcp.serving import serve_on
from onceward.server import processes
from onceward.server.listening import bound
from onceward.server.serve import api_key
from onceward.store.connect import IN_MEMORY
from onceward.workspace.folder import workspace


@dataclass(frozen=True)
class Start:
    """What each process needs in order to load the app and serve it."""

    app: Path | None
    provider: str | None
    model: str | None
    has_worker: bool

    def serve(self, host: str, port: int, count: int) -> None:
        """Serve until SIGTERM or Ctrl-C, in this process or in `count` others."""
        if count > 1 and os.environ.get("ONCEWARD_DATABASE_URL") in IN_MEMORY:
            raise config_error(["Several processes cannot share a database that is in memory."])
        with bound(host, port) as listener:
            if count == 1:
                return self._serve_here(listener, None)
            os.environ["ONCEWARD_API_KEY"] = api_key(listener, os.environ)  # the same for all
            return processes.supervise(
                partial(self._serve_as_child, workspace.root, workspace.entry), listener, count
            )

    def _serve_here(self, listener: socket.socket, stop: threading.Event | None) -> None:
        definition, chosen = with_model(self.app, self.provider, self.model)
        run_server(serve_on(listener, definition, stop, model=chosen, worker=self.has_worker))

    def _serve_as_child(
        self, root: Path, entry: Path | None, listener: socket.socket, stop: threading.Event
    ) -> None:
        workspace.root, workspace.entry = root, entry
        run(partial(self._serve_here, listener, stop))
