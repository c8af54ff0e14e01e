"""Runs a server in several processes that share one socket, and replaces any that dies."""

import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from onceward._base.logs import log
from onceward.errors import config_error

TIME_TO_START = 10.0
"""A process that ends by itself within these seconds could not start, and nor would another."""

Serve = Callable[[socket.socket, threading.Event], None]
"""Serves on the socket until the event is set. It must be picklable."""


def supervise(serve: Serve, listener: socket.socket, count: int) -> None:
    """Keep `count` processes serving until SIGTERM or Ctrl-C, and then wait for them to finish.

    Raises:
        OncewardError: If a process could not start.
    """
    started: dict[BaseProcess, float] = {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            while True:
                while len(started) < count:
                    child = multiprocessing.get_context("spawn").Process(
                        target=_child, args=(serve, listener)
                    )
                    child.start()
                    started[child] = time.monotonic()
                wait([each.sentinel for each in started])
                for ended in [each for each in started if not each.is_alive()]:
                    age = time.monotonic() - started.pop(ended)
                    if (ended.exitcode or 0) > 0 and age < TIME_TO_START:
                        raise config_error(["The server could not start."])
                    log.warning(
                        "Process %s ended with %s. Another starts.", ended.pid, ended.exitcode
                    )
    finally:
        for name in signal.SIGTERM, signal.SIGINT:  # An action that has begun must be recorded.
            signal.signal(name, signal.SIG_IGN)
        listener.close()
        for each in started:
            each.terminate()
        for each in started:
            each.join()


def _child(serve: Serve, listener: socket.socket) -> None:
    """Serve until told to stop, or until the parent has gone."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()  # Ctrl-C reaches only the parent, which passes it on once.
    stop, parent = threading.Event(), multiprocessing.parent_process()
    assert parent

    def stop_with_parent() -> None:
        parent.join()
        stop.set()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    serve(listener, stop)
