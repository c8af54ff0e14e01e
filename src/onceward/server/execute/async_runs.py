"""Executes stored async runs, whichever process accepted them, and delivers their callbacks.

If a process dies, another retries the run. Every attempt passes the same `request_id`, so a retry
reports the effects that already started and does not repeat them.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial

import aiohttp
import orjson

from onceward._base import http_pool
from onceward._base.json_values import Json, dumps, plain
from onceward._base.logs import log
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger.worker import Job
from onceward.runtime.runtime import Runtime
from onceward.server.execute.callbacks import CallbackVault
from onceward.server.execute.runs import Run
from onceward.store.runs import RunRow
from onceward.turn.result import rejected_call

MAX_ATTEMPTS = 6
CALLBACK_TIMEOUT = 10.0
_TRANSIENT_ERRORS = (
    ErrorCode.SESSION_BUSY,
    ErrorCode.SESSION_LEASE_LOST,
    ErrorCode.SESSION_STORE_UNAVAILABLE,
)


class AsyncRuns:
    """Queues async runs, and is the worker's source of those that are due."""

    def __init__(self, runtime: Runtime, api_key: str | None = None) -> None:
        self._runtime = runtime
        self._queue = runtime.internal.runs
        self._vault = CallbackVault(runtime.internal.token_cipher, api_key)
        self._has_encrypted_old = False

    async def add(self, run: Run, session_uid: str, callback: Json | None) -> RunRow | None:
        """Queue a run, and return its row. A repeated request gets the earlier row.

        Return None if the run's id has already been used for a different request.
        """
        request = dumps(plain(asdict(run), self._runtime.internal.definition.secrets))
        encrypted = self._vault.encrypt(callback) if callback else None
        row = await self._queue.add(run.info["runId"], session_uid, request, encrypted)
        self._runtime.internal.worker.wake()
        return row if row and row.request == request else None

    async def take(self, most: int, running: Collection[str]) -> Mapping[str, Job] | None:
        """Lease up to `most` due runs, as the worker's `Source` does."""
        if not self._has_encrypted_old:
            await self._queue.encrypt_old_callbacks(lambda t: self._vault.encrypt(orjson.loads(t)))
            self._has_encrypted_old = True
        rows = await self._queue.claim(most, running)
        return None if rows is None else {row.id: partial(self._attempt, row) for row in rows}

    async def _attempt(self, row: RunRow) -> None:
        """Execute a run, or deliver a finished run's callback, and record the outcome."""
        with self._queue.renewing(row.id):
            reply = None if row.reply else await self._execute(row)
            is_called = bool(row.reply) and await self._call_back(row)

        with suppress(OncewardError):  # If this fails, the lease expires and the run is retried.
            if reply:
                status = "failed" if reply["result"]["error"] else "success"
                await self._queue.finish(row.id, status, dumps(reply))
            elif is_called:
                await self._queue.called_back(row.id)
            else:
                await self._queue.postpone(row.id, 500 * 2**row.attempts)

    async def _execute(self, row: RunRow) -> Json | None:
        """Execute a run and return its reply, or None if the run should be retried later."""
        run = Run(**orjson.loads(row.request))
        if row.attempts > MAX_ATTEMPTS:
            message = f"The run was abandoned after {MAX_ATTEMPTS} attempts that did not finish."
            error = OncewardError(ErrorCode.SESSION_TURN_FAILED, message)
            return run.ending(rejected_call(run.arguments, error), [])  # type: ignore[arg-type]
        reply = await run.whole(self._runtime)
        failure = reply["result"]["error"]
        return (
            None
            if failure and failure["code"] in _TRANSIENT_ERRORS and row.attempts < MAX_ATTEMPTS
            else reply
        )

    async def _call_back(self, row: RunRow) -> bool:
        """Try to deliver a callback. Return True if it arrived or no attempts are left."""
        if not (callback := self._vault.decrypt(row.callback or "")):
            log.warning(
                "The callback for %s was encrypted with a key that this server lacks.", row.id
            )
            return row.attempts >= MAX_ATTEMPTS
        try:
            token = {"authorization": f"Bearer {callback['token']}"} if callback["token"] else {}
            async with (await http_pool.client(fresh=True)).post(
                callback["url"],
                json=status_of(row),
                headers=token,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(CALLBACK_TIMEOUT),
            ) as response:
                if response.status < 300:
                    return True
                reason = f"the receiver answered {response.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            reason = type(error).__name__
        log.warning(
            "Callback %d of %d for %s failed: %s", row.attempts, MAX_ATTEMPTS, row.id, reason
        )
        return row.attempts >= MAX_ATTEMPTS


def status_of(row: RunRow) -> Json:
    """Return the body of a status response, which is also the body of a callback."""
    run = {"id": row.id, "status": row.status, "kwargs": orjson.loads(row.reply or "{}")}
    return {"runId": row.id, "run": run}
