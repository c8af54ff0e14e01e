"""Calling blocking code from an event loop, and calling async code from a blocking thread."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


def in_thread(function: Callable[..., T], /, *args: Any) -> "asyncio.Future[T]":
    """Run blocking code in a worker thread, with the caller's context variables."""
    context = contextvars.copy_context()
    return asyncio.get_running_loop().run_in_executor(_workers(), context.run, function, *args)


async def despite_cancellation(call: "asyncio.Future[T]") -> T:
    """Await a call that cannot be stopped, such as a thread's, even if this task is cancelled.

    The task then outlasts a timeout, and ends with the late result, which the ledger can record.
    """
    try:
        return await asyncio.shield(call)
    except asyncio.CancelledError:
        return await call


async def call_hook(hook: Callable[..., Any], /, *args: Any) -> Any:
    """Await a hook that may do I/O, whether it was written async or blocking."""
    return await (hook(*args) if inspect.iscoroutinefunction(hook) else in_thread(hook, *args))


def submit(coroutine: Coroutine[Any, Any, T]) -> "Future[T]":
    """Start a coroutine on the background loop, for a caller that will block on it."""
    with _starting:
        loop, thread = _background()
    if threading.current_thread() is thread:
        coroutine.close()
        raise RuntimeError(
            "A blocking call inside an async hook or tool would hang. Use its async form."
        )
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the background loop, and block until it returns."""
    future = submit(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()  # Ctrl-C in the caller ends the request too


def background_loop() -> asyncio.AbstractEventLoop:
    """Return the event loop that runs in a thread of its own until the process ends."""
    with _starting:
        return _background()[0]


async def on_background_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the background loop, and await its result from any event loop.

    A child process or a connection works only on the loop that opened it. One that is opened on
    the background loop can serve callers on every loop, and outlives each `asyncio.run`.
    Cancelling the caller cancels the coroutine, but does not wait for the coroutine's clean-up.
    """
    if (loop := background_loop()) is asyncio.get_running_loop():
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


@cache
def _workers() -> ThreadPoolExecutor:
    # These threads wait on I/O, so asyncio's default of a few per core would queue requests.
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="onceward")


@cache
def _background() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="onceward-loop", daemon=True)
    thread.start()
    return loop, thread


if hasattr(os, "register_at_fork"):  # threads do not survive a fork
    os.register_at_fork(after_in_child=_workers.cache_clear)
    os.register_at_fork(after_in_child=_background.cache_clear)
