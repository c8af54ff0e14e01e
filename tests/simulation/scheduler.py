"""An event loop on a simulated clock, whose processes can be frozen or killed at any step.

A process is a set of callbacks that share a context variable. Freezing it holds its callbacks back.
A crash is a freeze that never ends, so none of the process's `finally` blocks runs.
"""

import asyncio
import contextvars
import selectors
from dataclasses import dataclass, field

MOST_TURNS = 1_000_000
"""Far more turns of the loop than a world needs, so that a loop without an end is an error."""

_process = contextvars.ContextVar("process", default=None)


@dataclass(eq=False)
class Process:
    name: str
    is_stopped: bool = False
    is_dead: bool = False
    held: list = field(default_factory=list)

    def spawn(self, work):
        context = contextvars.Context()
        context.run(_process.set, self)
        return asyncio.get_running_loop().create_task(work, context=context)

    def freeze(self, seconds):
        self.is_stopped = True
        outside(seconds, self._thaw)

    def kill(self):
        self.is_stopped = self.is_dead = True

    def resume(self):
        held, self.held, self.is_stopped = self.held, [], False
        for callback, arguments, context in held:
            asyncio.get_running_loop().call_soon(callback, *arguments, context=context)

    def _thaw(self):
        if not self.is_dead:
            self.resume()


def current_process():
    return _process.get()


def outside(seconds, callback, *arguments):
    """Call a function later, whatever becomes of the calling process."""
    asyncio.get_running_loop().call_later(
        seconds, callback, *arguments, context=contextvars.Context()
    )


def spawn_outside(work):
    return asyncio.get_running_loop().create_task(work, context=contextvars.Context())


class _Clock(selectors.SelectSelector):
    """Where a real loop would sleep until its next timer, this moves the time forward."""

    now = 0.0
    turns = 0

    def select(self, timeout=None):
        assert timeout is not None, "the simulation waits for something that cannot happen"
        assert self.turns < MOST_TURNS, "the simulation never comes to rest"
        self.now, self.turns = self.now + timeout, self.turns + 1
        return []


class SimulatedLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *arguments, context=None):
        context = contextvars.copy_context() if context is None else context
        return super().call_soon(_unless_stopped, callback, arguments, context, context=context)

    def call_at(self, when, callback, *arguments, context=None):
        context = contextvars.copy_context() if context is None else context

        def fire(*arguments):
            if not timer.cancelled():  # That can happen while a freeze holds the callback back.
                callback(*arguments)

        timer = super().call_at(when, _unless_stopped, fire, arguments, context, context=context)
        return timer

    def call_soon_threadsafe(self, callback, *arguments, context=None):
        return self.call_soon(callback, *arguments, context=context)


def _unless_stopped(callback, arguments, context):
    if (process := current_process()) and process.is_stopped:
        process.held.append((callback, arguments, context))
    else:
        callback(*arguments)
