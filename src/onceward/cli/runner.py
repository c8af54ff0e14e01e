"""The `onceward` command's Typer app, and the commands that work on a local app.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from onceward.cli import access, gateway, hosting, ledger, staff, worker
from onceward.cli.common import DEFAULT_SESSION, AppId, Environment
from onceward.cli.running import SETTINGS, run

commands = typer.Typer(
    help="Conversational agents that act for people. An approved action runs at most once.",
    **SETTINGS,
)

commands.add_typer(ledger.commands)
commands.add_typer(worker.commands)
commands.add_typer(staff.commands)
commands.add_typer(hosting.commands)
commands.add_typer(access.commands)
commands.add_typer(gateway.commands)

Target = Annotated[
    Path | None, Argument(help="A config.yml or a Python file. By default, this folder's app.")
]
Provider = Annotated[
    str | None,
    Option(envvar="ONCEWARD_PROVIDER", help="openai, anthropic, gemini, ollama, offline and more."),
]
ModelName = Annotated[str | None, Option(envvar="ONCEWARD_MODEL", help="The model's name.")]


@commands.callback()
def load_variables(context: typer.Context) -> None:
    from onceward.workspace.folder import workspace

    if context.invoked_subcommand not in ("config", "init"):
        workspace.load_env()


@commands.command()
def init(folder: Annotated[Path, Argument(help="A new or empty folder.")]) -> None:
    """Create a workspace with a small app that is ready to run."""
    from onceward.workspace.folder import create

    create(folder)
    typer.echo(f"Made {folder}. In it, try: onceward chat")


@commands.command()
def config(name: Annotated[str, Option("--use", "-u", help="A file in .env/.")]) -> None:
    """Choose the file of variables for later commands. Real environment variables override it."""
    from onceward.workspace.folder import workspace

    workspace.select(name)
    typer.echo(f"Using .env/{name}.")


@commands.command("test")
def run_scenarios(
    files: Annotated[list[Path] | None, Argument(help="By default, all in scenarios/.")] = None,
    local: Annotated[
        bool, Option("--local", help="Run the app in this folder, not a deployment.")
    ] = False,
    app: AppId = None,
    name: Environment = None,
    allow_effects: Annotated[
        bool, Option("--allow-effects", help="Let scenarios approve real actions on a deployment.")
    ] = False,
    repeat: Annotated[
        int, Option(min=1, help="Run each scenario this many times, and give its pass rate.")
    ] = 1,
    junit: Annotated[Path | None, Option(help="Write a JUnit XML report to this file.")] = None,
    report: Annotated[
        Path | None, Option(help="Write every run, with its figures and transcript, to this file.")
    ] = None,
    compare: Annotated[
        Path | None, Option(help="Show the results beside those of an earlier --report.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="PROVIDER:NAME", help="Ask this model, and not the app's own.")
    ] = None,
    user_model: Annotated[
        str | None, Option(metavar="PROVIDER:NAME", help="The model that plays simulated users.")
    ] = None,
    record: Annotated[
        bool, Option("--record", help="Record the model's replies for later runs.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Call the model even if its replies are recorded.")
    ] = False,
    save: Annotated[
        str | None, Option(metavar="SESSION", help="Save this session as a scenario.")
    ] = None,
) -> None:
    """Run the scenarios against the environment last deployed or published, or a smoke test."""
    import asyncio

    from onceward.cli import testing
    from onceward.scenarios.targets import Replies

    if (record or live or model) and not local:
        flags = "--record, --live, --model"
        raise typer.BadParameter("A deployment uses its own model.", param_hint=flags)
    replies: Replies = "record" if record else "live" if live else "replay"
    if (model or user_model) and not record:
        replies = "live"
    target = testing.target(
        replies if local else None, app, name, allow_effects, (model, user_model)
    )
    if save:
        work = testing.save(target, save)
    else:
        work = testing.run(target, files or [], repeat, testing.Files(junit, report, compare))
    raise typer.Exit(not asyncio.run(work))


@commands.command()
def demo(
    data: Annotated[Path, Option(help="Where the ledger and the sessions are kept.")] = Path(
        ".onceward"
    ),
    web: Annotated[
        bool, Option("--web", help="Serve the bank's page, with the chat beside the console.")
    ] = False,
    port: Annotated[int, Option("--port", "-P", help="The port for --web.")] = 8080,
    provider: Provider = None,
    model: ModelName = None,
) -> None:
    """Talk to a small bank."""
    from onceward.agents.default_model import chosen_model
    from onceward.cli.chat import talk
    from onceward.cli.screen import aside, say
    from onceward.demo import bank
    from onceward.demo.books import Books
    from onceward.errors import require_extra

    chosen, notice = chosen_model(provider, model, os.environ)
    books, store = Books(data / "demo-ledger.db"), f"sqlite:///{data / 'state.db'}"
    say("Demo Bank. Ask for your balance or a statement, or to send money or schedule a payment.")
    aside(notice)
    options: Any = {"model": chosen, "session_store": store, "deps": books}
    if web:
        require_extra("Serving the demo", "server", "fastapi")
        from onceward.demo.site import serve_demo

        serve_demo(port, books, options)
    else:
        talk(bank.create_app().runtime(**options), "demo", "demo")


@commands.command()
def chat(
    app: Target = None,
    session: Annotated[str, Option(help="The conversation to continue.")] = DEFAULT_SESSION,
    user: Annotated[str, Option(help="The id of the user who is talking.")] = "local",
    remote: Annotated[
        bool, Option("--remote", help="Talk to the environment last deployed or published.")
    ] = False,
    provider: Provider = None,
    model: ModelName = None,
) -> None:
    """Talk to an app. ONCEWARD_USER_TOKEN is sent as the user's token."""
    from onceward.cli.chat import talk
    from onceward.cli.loading import with_model
    from onceward.runtime.runtime import Runtime
    from onceward.workspace.remote import Remote, deployment

    async def opened() -> "Runtime | Remote":
        return hosted or await Runtime.create(config=definition, model=chosen)

    hosted = deployment() if remote else None
    if not hosted:
        definition, chosen = with_model(app, provider, model)
    elif app:
        raise typer.BadParameter("A remote app is not named by a file.", param_hint="--remote")
    talk(opened(), session, user, os.environ.get("ONCEWARD_USER_TOKEN"))


@commands.command()
def start(
    app: Target = None,
    host: Annotated[
        str, Option("--host", "-H", help="Any address other than loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option("--port", "-P", help="The port to listen on.")] = 8080,
    provider: Provider = None,
    model: ModelName = None,
    has_worker: Annotated[
        bool, Option("--worker/--no-worker", help="Whether this process does the work that is due.")
    ] = True,
    workers: Annotated[
        int, Option(min=1, max=256, help="The number of processes that share the port.")
    ] = 1,
) -> None:
    """Serve an app over HTTP and MCP. Callers must send ONCEWARD_API_KEY, if that is set."""
    from onceward.cli.start import Start

    Start(app, provider, model, has_worker).serve(host, port, workers)


@commands.command()
def check(app: Target = None) -> None:
    """Report all that is wrong with an app, without running it."""
    from onceward.cli.advice import advice
    from onceward.cli.screen import say
    from onceward.runtime.options import applied
    from onceward.workspace.apps import load, located

    program = load(path := located(app))
    definition = applied(program.compiled({}), {})
    for line in advice(program, definition):
        say(f"Note: {line}", typer.colors.YELLOW)
    gated = sum(tool.needs_confirmation for tool in definition.tools.values())
    say(f"{path} is valid. Tools: {len(definition.tools)}, of which {gated} ask for approval.")


@commands.command()
def schema() -> None:
    """Print the JSON Schema of config.yml, for editors."""
    import json

    from onceward.config.schema import json_schema

    print(json.dumps(json_schema(), indent=2))


@commands.command()
def import_openapi(
    file: Annotated[Path, Argument(help="An OpenAPI 3 or Swagger 2.0 document, in JSON or YAML.")],
    base_url: Annotated[
        str | None, Option(help="Use this URL in place of the document's server.")
    ] = None,
    idempotency_window_ms: Annotated[
        int | None,
        Option(min=1, help="How long the API keeps an idempotency key. This allows resends."),
    ] = None,
    tags: Annotated[
        list[str] | None, Option("--tag", help="Import the operations with this tag. Repeatable.")
    ] = None,
    names: Annotated[
        list[str] | None,
        Option("--operation", help="Import the operations whose id matches, as 'orders*' does."),
    ] = None,
    security: Annotated[
        list[str] | None, Option(help="The security scheme to use where there is a choice.")
    ] = None,
    as_app: Annotated[
        bool, Option("--as-app", help="Send the app's own Bearer token, and not the user's.")
    ] = False,
) -> None:
    """Print a config.yml for an API."""
    from onceward.cli.screen import say
    from onceward.config import document
    from onceward.config.openapi import references
    from onceward.config.openapi.importer import imported
    from onceward.config.openapi.writer import as_yaml

    result = imported(
        document.Document.read(file, references.MAX_BYTES),
        base_url,
        key_window_ms=idempotency_window_ms,
        tags=tags or (),
        names=names or (),
        security=security or (),
        as_app=as_app,
    )
    typer.echo(text := as_yaml(result).encode(), nl=False)
    for line in (*result.notes, f"Tools imported: {len(result.config['tools'])}."):
        say(line, err=True)
    if len(text) > document.MAX_BYTES:
        too_large = f"This config is over {document.MAX_BYTES >> 20} MB, and so cannot be loaded."
        say(f"{too_large} Import less, with --tag or --operation.", err=True)


def main(app_module: str | None = None) -> None:
    """Run the `onceward` command with the arguments in `sys.argv`.

    Args:
        app_module: The dotted name of the module that defines the app, relative to the running
            script's folder. A workspace's `run.py` passes it.
    """
    if app_module:
        from onceward.workspace.folder import workspace

        workspace.root = Path(sys.argv[0]).parent
        module = workspace.root.joinpath(*app_module.split(".")).with_suffix(".py")
        workspace.entry = module if module.exists() else None
    run(commands)
