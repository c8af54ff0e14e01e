"""`onceward worker`: an app's due work, in a process that serves no requests."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

commands = typer.Typer()


@commands.command()
def worker(
    app: Annotated[
        Path | None, Argument(help="A config.yml or a Python file. By default, this folder's app.")
    ] = None,
    once: Annotated[
        bool, Option("--once", help="Do what is due now and then stop, as a cron job does.")
    ] = False,
) -> None:
    """Run schedules, saga steps, reconciliation, resends and async runs, until it is stopped."""
    import asyncio
    import os
    import signal
    from contextlib import suppress

    from onceward.cli.loading import with_model
    from onceward.cli.screen import say
    from onceward.mcp.agents import with_agents_as_tools
    from onceward.runtime.runtime import Runtime
    from onceward.server.execute.async_runs import AsyncRuns

    provider, name = os.environ.get("ONCEWARD_PROVIDER"), os.environ.get("ONCEWARD_MODEL")
    definition, model = with_model(app, provider, name)
    definition = with_agents_as_tools(definition)  # as for the servers whose runs it makes

    async def work() -> None:
        async with await Runtime.create(config=definition, model=model, worker=False) as runtime:
            own = runtime.internal.worker
            own.add(AsyncRuns(runtime, os.environ.get("ONCEWARD_API_KEY", "").strip()))
            own.add(runtime.internal.search)
            if once:
                await runtime.ledger.run_due()
                return
            stop = asyncio.Event()
            with suppress(NotImplementedError):  # Windows has only Ctrl-C, which cancels this task.
                for number in (signal.SIGTERM, signal.SIGINT):
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
            own.start()
            say(f"Working for {definition.app_id}. Stop with Ctrl-C.", err=True)
            await stop.wait()
            await own.stop()

    asyncio.run(work())
