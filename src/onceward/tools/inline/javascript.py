"""Runs inline JavaScript on QuickJS, in a pool of worker processes."""

import asyncio

from onceward._base.json_values import Json, unsafe_integers, with_safe_integers
from onceward._base.schemas import Problem, pointer
from onceward._subprocess.pool import Worker, WorkerDied, WorkerPool
from onceward.errors import ErrorCode, ToolError, ToolFault, require_extra
from onceward.tools.inline.host import Host, Stopped, UncaughtError
from onceward.tools.inline.job import Job


def inexact_inputs(arguments: Json) -> list[Problem]:
    """Return a problem for each integer that JavaScript, which has only floats, would round."""
    message = "is too large for JavaScript to hold exactly"
    return [Problem(pointer(keys), message) for keys in unsafe_integers(arguments)]


class JavaScript:
    """The `Interpreter` for JavaScript."""

    def __init__(self) -> None:
        self._pool = WorkerPool("javascript")

    def check(self, code: str) -> None:
        require_extra("Inline JavaScript", "inline", "quickjs")
        import quickjs

        context = quickjs.Context()
        context.set("code", code)
        try:
            context.eval(
                "void new (async () => {}).constructor(code)"
            )  # compiles, but does not run
        except quickjs.JSException as error:
            raise ValueError(str(error).partition("\n")[0]) from None

    async def run(self, job: Job, host: Host) -> object:
        host.readable = with_safe_integers
        try:
            async with self._pool.worker() as worker:
                outside = {"env": host.env, "context": host.readable(host.context)}
                worker.send(job._asdict() | outside)
                outcome = await _serve(worker, host)
        except WorkerDied:
            raise Stopped("its interpreter crashed") from None
        if "refusal" in outcome:
            raise ToolError(outcome["refusal"])
        if "unusable" in outcome:
            raise ToolFault(outcome["unusable"], code=ErrorCode.TOOL_OUTPUT_INVALID)
        if "error" in outcome:
            raise UncaughtError(outcome["error"])
        return outcome.get("result")

    async def close(self) -> None:
        await self._pool.close()


async def _serve(worker: Worker, host: Host) -> Json:
    """Handle a job's log entries and calls until the job ends, and return its outcome."""

    async def settle(call: Json) -> None:
        try:
            worker.send({"id": call["id"], "result": await host.call(call["call"], *call["args"])})
        except ValueError as error:
            worker.send({"id": call["id"], "error": str(error)})

    calls: set[asyncio.Task[None]] = set()
    try:
        while True:
            message: Json = await worker.receive()
            if "crash" in message:
                raise Stopped(message["crash"].replace("null", "out of memory"))
            if "log" in message:
                host.log(message["log"], message["text"])
            elif "call" in message:
                calls.add(task := asyncio.create_task(settle(message)))
                task.add_done_callback(calls.discard)
            else:
                return message
            await asyncio.sleep(0)  # lets other tasks run during a flood of messages
    finally:
        for task in calls:
            task.cancel()
