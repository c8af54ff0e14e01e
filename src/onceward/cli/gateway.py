"""The `onceward gateway` command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from onceward.gateway.config import Settings

commands = typer.Typer()


@commands.command()
def gateway(
    server: Annotated[
        list[str] | None,
        Argument(metavar="[URL | -- COMMAND...]", help="The MCP server to stand in front of."),
    ] = None,
    config: Annotated[
        Path | None, Option(help="A YAML file that lists servers, and the settings of their tools.")
    ] = None,
    stdio: Annotated[
        bool, Option("--stdio", help="Serve MCP on standard input and output, and not at /mcp.")
    ] = False,
    host: Annotated[
        str, Option("--host", "-H", help="Any address other than loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        Option(
            "--port", "-P", help="By default 8080, or with --stdio a free one if that is taken."
        ),
    ] = None,
    trust_annotations: Annotated[
        bool, Option("--trust-annotations", help="Believe a server that calls a tool read-only.")
    ] = False,
    database: Annotated[
        str | None, Option(help="The ledger's database. By default, .onceward/state.db.")
    ] = None,
    app: Annotated[
        str | None, Option(help="The name under which actions are recorded. By default, gateway.")
    ] = None,
    env: Annotated[
        list[str] | None, Option(metavar="NAME", help="Pass this variable on to the command.")
    ] = None,
    header: Annotated[
        list[str] | None,
        Option(
            metavar="NAME:VALUE", help="Send this header to the URL. Write $ENV:NAME for a key."
        ),
    ] = None,
) -> None:
    """Stand in front of MCP servers, so that each approved tool call runs at most once.

    Clients must send ONCEWARD_API_KEY, if that is set. The console needs ONCEWARD_STAFF_KEY.
    """
    import asyncio

    from onceward.gateway.serving import serve

    settings = _settings(server or [], config, env or [], header or [])
    settings = settings.overridden(app=app, database=database, trust_annotations=trust_annotations)
    asyncio.run(serve(settings, host, port, os.environ, uses_stdio=stdio))


def _settings(
    server: list[str], config: Path | None, variables: list[str], headers: list[str]
) -> "Settings":
    from onceward.gateway.config import for_one_server, from_file

    if bool(server) == bool(config):
        raise typer.BadParameter("Give exactly one of: a URL, -- and a command, or --config FILE.")
    if config:
        if variables or headers:
            raise typer.BadParameter("Put these in the config file.", param_hint="--env, --header")
        return from_file(config, os.environ)
    if not all(name.isidentifier() and name.isascii() for name in variables):
        raise typer.BadParameter("Give only the variable's name.", param_hint="--env")
    if not all(":" in each.partition("$ENV:")[0] for each in headers):
        raise typer.BadParameter("Write it as NAME:VALUE.", param_hint="--header")
    is_url = server[0].startswith(("http://", "https://", "$ENV:"))
    if is_url and len(server) > 1:
        raise typer.BadParameter("Give one URL. For several servers, use --config FILE.")
    entry: dict[str, Any] = {"url": server[0]} if is_url else {"command": server}
    entry["env"] = {name: f"$ENV:{name}" for name in variables}
    pairs = (each.partition(":") for each in headers)
    entry["headers"] = {name.strip(): value.strip() for name, _, value in pairs}
    return for_one_server(entry, os.environ)
