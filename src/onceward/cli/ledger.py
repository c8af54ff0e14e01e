"""`onceward ledger`: the inbox and the operator routes, for a ledger that has no app."""

from typing import Annotated

import typer
from typer import Option

commands = typer.Typer()


@commands.command()
def ledger(
    database: Annotated[
        str | None, Option(help="The ledger's database URL. By default, ONCEWARD_DATABASE_URL.")
    ] = None,
    app: Annotated[str, Option(help="The `app` that the ledger was opened with.")] = "ledger",
    environment: Annotated[str, Option(help="The `environment` it was opened with.")] = "local",
    host: Annotated[
        str, Option("--host", "-H", help="Any address other than loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option("--port", "-P", help="The port to listen on.")] = 8080,
) -> None:
    """Serve the inbox for actions from other frameworks. Callers must send any ONCEWARD_API_KEY."""
    import asyncio

    from onceward.cli.screen import say
    from onceward.ledger.ledger import Ledger
    from onceward.server.ledger import serve_ledger
    from onceward.server.listening import bound

    async def serve() -> None:
        with bound(host, port) as listener:
            async with Ledger.open(database, app=app, environment=environment) as opened:
                if not await opened.list(limit=1):
                    note = f"The app {app} has no actions in the environment {environment} yet."
                    advice = "If it should, check --database, --app and --environment."
                    say(f"Note: {note} {advice}", typer.colors.YELLOW, err=True)
                await serve_ledger(opened, listener)

    asyncio.run(serve())
