"""Executes stored async runs, whichever process accepted them, and delivers their callbacks.

If a process dies, another retries the run. Every attempt passes the same `request_id`, so a retry
reports the effects that already started and does not repeat them.
"""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial

import orjson

from onceward._base.json_values import Json, dumps, plain
from onceward._base.logs import log
from onceward._base.retry import backoff
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.ledger.worker import Job
from onceward.runtime.runtime import Runtime
from onceward.server.access.limits import too_many
from onceward.server.access.principals import Principal
from onceward.server.execute.callbacks import CallbackVault, deliver
from onceward.server.execute.runs import Run, new_run_id, status_for, status_of, stored_session
from onceward.store.runs import NewRun, RunRow
from onceward.turn.cancellation import timed_out

MAX_ATTEMPTS = 6
_TRANSIENT_ERRORS = (
    ErrorCode.SESSION_BUSY,
    ErrorCode.SESSION_LEASE_LOST,
    ErrorCode.SESSION_STORE_UNAVAILABLE,
)
_UNREADABLE_TOKEN = (
    "The call's token was encrypted with a key that this process lacks. "
    "Give every server and worker the same `authentication.encryption_key`, or else the same "
    "ONCEWARD_API_KEY, and make the call again."
)


class AsyncRuns:
    """Queues async runs, and is the worker's source of those that are due."""

    def __init__(
        self, runtime: Runtime, api_key: str | None = None, most_per_user: int | None = None
    ) -> None:
        self._runtime = runtime
        self._most_per_user = most_per_user
        self._queue = runtime.internal.runs
        self._vault = CallbackVault(runtime.internal.token_cipher, api_key)
        self._has_encrypted_old = False

    async def check_room(self, who: Principal) -> None:
        """Raise a 429 if a customer may queue nothing more."""
        most = self._most_per_user
        if most and who.is_customer and await self._queue.unfinished(who.user_id or "") >= most:
            raise too_many(f"{most} requests at once", 1)

    async def add(self, run: Run, session_uid: str, callback: Json | None) -> None:
        """Queue a run of the Execute API. A repeated request queues nothing more."""
        encrypted = self._vault.encrypt(callback) if callback else None
        await self._queue_run(NewRun(run.id, session_uid, "execute", self._as_text(run), encrypted))

    async def add_call(self, method: str, given: Json) -> Json:
        """Queue a call of a conversation, and return the body of its 202."""
        internal, (session_id, user_id) = (
            self._runtime.internal,
            (given["session_id"], given["user_id"]),
        )
        run_id = new_run_id(self._runtime, session_id, user_id, given["request_id"])
        token = (given["auth"] or {}).get("token")
        given = given | {"request_id": given["request_id"] or run_id, "auth": None}
        found = await internal.find_session(session_id, user_id or "")
        if method == "chat":  # The message is stored before its turn runs.
            given["message"] = await internal.screen_message(session_id, user_id, given["message"])
        uid = await stored_session(self._runtime, session_id, user_id, found)
        run = Run(
            method, given, {"sessionId": session_id, "userId": user_id, "runId": run_id}, False
        )
        request, encrypted = self._as_text(run, token), token and self._vault.cipher.close(token)
        text = orjson.loads(request)["arguments"].get("message")  # with its secrets masked
        accepted = session_id, {"type": "accepted", "requestId": given["request_id"], "text": text}
        await self._queue_run(NewRun(run_id, uid, "call", request, token=encrypted), accepted)
        return {"runId": run_id, "requestId": given["request_id"]}

    def _as_text(self, run: Run, token: str | None = None) -> str:
        secrets = [*self._runtime.internal.definition.secrets, *filter(None, [token])]
        return dumps(plain(asdict(run), secrets))

    async def _queue_run(self, run: NewRun, accepted: tuple[str, Json] | None = None) -> None:
        if not await self._queue.add(run, accepted):
            raise input_error("This Idempotency-Key has already been used with other input.")
        self._runtime.internal.worker.wake(self)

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
                await self._queue.finish(row, status_for(reply), reply)
            elif is_called:
                await self._queue.called_back(row.id)
            else:
                pause_ms = backoff(row.attempts, first=500, longest=60_000)
                await self._queue.postpone(row.id, round(pause_ms))

    async def _execute(self, row: RunRow) -> Json | None:
        """Execute a run and return its reply, or None if the run should be retried later."""
        run = Run(**orjson.loads(row.request))
        if row.attempts > MAX_ATTEMPTS:
            message = f"The run was abandoned after {MAX_ATTEMPTS} attempts that did not finish."
            error = OncewardError(ErrorCode.SESSION_TURN_FAILED, message)
            return run.refused(error)
        if row.is_stopped:
            return run.refused(timed_out())
        if row.token:
            if not (token := self._vault.cipher.open(row.token)):
                error = OncewardError(ErrorCode.AUTH_REQUIRED, _UNREADABLE_TOKEN)
                # Another process may have the key.
                return None if row.attempts < MAX_ATTEMPTS else run.refused(error)
            run.arguments["auth"] = {"token": token}
        reply = await (
            self._unless_stopped(run) if row.kind == "call" else run.whole(self._runtime)
        )
        failure = reply["result"]["error"]
        return (
            None
            if failure and failure["code"] in _TRANSIENT_ERRORS and row.attempts < MAX_ATTEMPTS
            else reply
        )

    async def _unless_stopped(self, run: Run) -> Json:
        running = asyncio.create_task(run.whole(self._runtime))
        stopping = asyncio.create_task(self._queue.until_stopped(run.id))
        try:
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            return running.result() if running.done() else run.refused(timed_out())
        finally:
            running.cancel()
            stopping.cancel()

    async def _call_back(self, row: RunRow) -> bool:
        """Try to deliver a callback. Return True if it arrived or no attempts are left."""
        if callback := self._vault.decrypt(row.callback or ""):
            reason = await deliver(callback, await status_of(self._runtime, row))
        else:
            reason = "it was encrypted with a key that this server lacks"
        if reason:
            log.warning(
                "Callback %d of %d for %s failed: %s", row.attempts, MAX_ATTEMPTS, row.id, reason
            )
        return not reason or row.attempts >= MAX_ATTEMPTS
