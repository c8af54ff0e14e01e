"""Making the stored runs, whichever process accepted them, and calling back when they end.

A run is made again if its process dies. Its id is its `request_id`, so no effect is.
"""

import asyncio
from contextlib import suppress
from dataclasses import asdict

import aiohttp
import orjson

from onceward._base import http_pool
from onceward._base.json_values import Json, dumps, plain
from onceward._base.logs import log
from onceward.errors import ErrorCode, OncewardError
from onceward.runtime.runtime import Runtime
from onceward.server.execute.callbacks import CallbackVault
from onceward.server.execute.runs import Run
from onceward.store.runs import RunRow
from onceward.turn.result import rejected_call

AT_ONCE = 100
MAX_ATTEMPTS = 6
CALLBACK_TIMEOUT = 10.0
_PASSING = (
    ErrorCode.SESSION_BUSY,
    ErrorCode.SESSION_LEASE_LOST,
    ErrorCode.SESSION_STORE_UNAVAILABLE,
)


class RunWorker:
    def __init__(self, runtime: Runtime, api_key: str | None = None) -> None:
        self._runtime = runtime
        self._queue = runtime.internal.runs
        self._vault = CallbackVault(runtime.internal.token_cipher, api_key)
        self._has_sealed_old = False
        self._working: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()
        self._is_closing = False

    async def add(self, run: Run, session_uid: str, callback: Json | None) -> RunRow | None:
        """The stored run, which is an earlier one if this is a repeat."""
        request = dumps(plain(asdict(run), self._runtime.internal.definition.secrets))
        sealed = self._vault.close(callback) if callback else None
        row = await self._queue.add(run.info["runId"], session_uid, request, sealed)
        self._news.set()
        return row if row and row.request == request else None

    async def work(self) -> None:
        """Until `close`, and then until the runs in hand have ended."""
        while self._working or not self._is_closing:
            self._news.clear()
            try:
                await self._step()
            except OncewardError as error:
                log.warning("Stored runs must wait. %s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(1, self._queue.lease_ms / 3000)):
                    await self._news.wait()

    def close(self) -> None:
        self._is_closing = True
        self._news.set()

    async def _step(self) -> None:
        if not self._has_sealed_old:
            await self._queue.encrypt_old_callbacks(lambda t: self._vault.close(orjson.loads(t)))
            self._has_sealed_old = True
        self._runtime.internal.sweep_if_due()
        room = 0 if self._is_closing else AT_ONCE - len(self._working)
        for row in await self._queue.claim(room, held=list(self._working)):
            self._working[row.id] = asyncio.create_task(self._do(row))

    async def _do(self, row: RunRow) -> None:
        try:
            reply = None if row.reply else await self._make(row)
            is_called = bool(row.reply) and await self._call_back(row)
        finally:
            del self._working[row.id]

        with suppress(OncewardError):  # the run's lease then expires, and a worker takes it again
            if reply:
                status = "failed" if reply["result"]["error"] else "success"
                await self._queue.finish(row.id, status, dumps(reply))
            elif is_called:
                await self._queue.called_back(row.id)
            else:
                await self._queue.postpone(row.id, 500 * 2**row.attempts)
        self._news.set()

    async def _make(self, row: RunRow) -> Json | None:
        run = Run(**orjson.loads(row.request))
        if row.attempts > MAX_ATTEMPTS:
            error = OncewardError(ErrorCode.SESSION_TURN_FAILED, "The run was cut off too often.")
            return run.ending(rejected_call(run.arguments, error), [])  # type: ignore[arg-type]
        reply = await run.whole(self._runtime)
        failure = reply["result"]["error"]
        return (
            None
            if failure and failure["code"] in _PASSING and row.attempts < MAX_ATTEMPTS
            else reply
        )

    async def _call_back(self, row: RunRow) -> bool:
        """Whether that is done with."""
        if not (callback := self._vault.open(row.callback or "")):
            log.warning("The callback for %s was sealed under another key.", row.id)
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
                reason = f"it answered {response.status}"
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            reason = type(error).__name__
        log.warning(
            "Callback %d of %d for %s failed: %s", row.attempts, MAX_ATTEMPTS, row.id, reason
        )
        return row.attempts >= MAX_ATTEMPTS


def status_of(row: RunRow) -> Json:
    run = {"id": row.id, "status": row.status, "kwargs": orjson.loads(row.reply or "{}")}
    return {"runId": row.id, "run": run}
