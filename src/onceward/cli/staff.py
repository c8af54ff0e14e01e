"""`onceward staff` and `onceward audit`, which work on an app's database and need no server."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer
from typer import Argument, Option

from onceward.cli.common import AsJson, show

if TYPE_CHECKING:
    from onceward.ledger.resources import LedgerResources
    from onceward.store.database import Sql

T = TypeVar("T")

commands = typer.Typer()
staff = typer.Typer(help="Manage the staff keys in an app's own database.", no_args_is_help=True)
commands.add_typer(staff, name="staff")

App = Annotated[
    str | None,
    Option(
        "--app",
        "-a",
        help="The app's config.yml, Python file or folder, or the id of an app or a ledger. "
        "By default, this folder's app.",
    ),
]
Database = Annotated[
    str | None, Option(help="The database URL. By default, ONCEWARD_DATABASE_URL.")
]
Environment = Annotated[str | None, Option(help="By default, the app's own, or else local.")]


@staff.command("add")
def add_member(
    name: Annotated[str, Argument(help="The name that the audit trail records for their acts.")],
    role: Annotated[
        Literal["viewer", "support", "reviewer", "admin"], Option(help="What the member may do.")
    ],
    user_id: Annotated[str | None, Option(help="Their id as a customer, if they are one.")] = None,
    app: App = None,
    database: Database = None,
    environment: Environment = None,
    as_json: AsJson = False,
) -> None:
    """Add a member of staff, and print their key. The key cannot be shown again."""
    from onceward.runtime.staff_directory import StaffDirectory

    added = _run(
        app, database, environment, lambda at: StaffDirectory(at).add(name, role, user_id, None)
    )
    show(added, as_json, [added["key"]])


@staff.command("list")
def list_members(
    app: App = None,
    database: Database = None,
    environment: Environment = None,
    as_json: AsJson = False,
) -> None:
    """List the members of staff, with their roles."""
    from onceward.runtime.staff_directory import StaffDirectory

    members = _run(app, database, environment, lambda at: StaffDirectory(at).members())
    lines = [f"{each.id} {each.role:8} {each.name}" for each in members]
    show([each.to_dict() for each in members], as_json, lines or ["No staff."])


@staff.command("revoke")
def revoke_member(
    member: Annotated[str, Argument(help="Their name or id.")],
    app: App = None,
    database: Database = None,
    environment: Environment = None,
) -> None:
    """Revoke a member's key, and with it their cookies."""
    from onceward.errors import input_error
    from onceward.runtime.staff_directory import StaffDirectory

    if not _run(app, database, environment, lambda at: StaffDirectory(at).revoke(member, None)):
        raise input_error(f"There is no member of staff {member!r}.")


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("Write it as 2030-01-31, or as 2030-01-31T09:00+01:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[
    datetime | None, Option(parser=_moment, metavar="TIME", help="ISO 8601. By default, in UTC.")
]


@commands.command()
def audit(
    since: Moment = None,
    until: Moment = None,
    format: Annotated[Literal["jsonl", "csv"], Option(help="The form of the output.")] = "jsonl",
    app: App = None,
    database: Database = None,
    environment: Environment = None,
) -> None:
    """Print every move of every action, and every act of staff, oldest first."""
    from onceward.ledger.export import exported
    from onceward.validate import check_period

    async def export(ledger: "LedgerResources") -> None:
        async for page in exported(ledger, *check_period(since, until), format):
            typer.echo(page, nl=False)

    _run(app, database, environment, export)


def _run(
    app: str | None,
    database: str | None,
    environment: str | None,
    work: "Callable[[LedgerResources], Awaitable[T]]",
) -> T:
    """Open an app's records without its tools or its model, and do `work` with them."""
    import asyncio

    from onceward.cli.screen import say
    from onceward.ledger.ledger import Ledger
    from onceward.workspace.apps import load

    if app is None or Path(app).exists() or app.endswith((".py", ".yml", ".yaml")):
        definition = load(Path(app) if app else None).compiled({})
        app, environment = definition.app_id, environment or definition.environment
    app_id, name = app, environment or "local"
    say(f"The app is {app_id}, in the environment {name}.", err=True)

    async def opened() -> T:
        async with Ledger.open(database, app=app_id, environment=name, worker=False) as ledger:
            resources = ledger.internal.resources
            if not await resources.database.read(_has_records):
                say("Note: this database has no records of that app and environment.", err=True)
            return await work(resources)

    return asyncio.run(opened())


def _has_records(sql: "Sql") -> bool:
    from onceward.store.database import HERE

    tables = "onceward_sessions", "onceward_ledger", "onceward_staff"
    return any(sql.one(f"SELECT 1 FROM {table} WHERE {HERE} LIMIT 1") for table in tables)
