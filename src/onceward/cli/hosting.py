"""The commands that package an app, and operate it on a platform."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from onceward.cli.common import AppId, AsJson, Environment, platform, show

if TYPE_CHECKING:
    from onceward.workspace.archive import Archive

commands = typer.Typer()

EnvFile = Annotated[
    Path | None, Option("--env-file", "-e", help="A file of the variables to send.")
]
DEPLOYMENT = "deployment.json"


def _progress(text: str) -> None:
    typer.secho(text, fg=typer.colors.BRIGHT_BLACK, err=True)


_SERVER_VARIABLES = (
    "ONCEWARD_USER_",
    "ONCEWARD_GUEST",
    "ONCEWARD_WEBHOOK_",
    "ONCEWARD_ALLOWED_ORIGINS",
)
"""How the variables begin that an environment's server reads, and that an app need not declare."""


def _status_lines(environment: dict[str, Any]) -> Iterable[str]:
    yield "{name} is {status}, with version {version}.".format(**environment)
    yield from filter(None, [environment["error"]])
    yield from (f"Warning: {each}" for each in environment.get("warnings", ()))


def _variables_to_send(names: Iterable[str], env_file: Path | None) -> dict[str, str]:
    """Return the values of the named variables, from `env_file` or else from the environment."""
    from onceward.tracing.destinations import COLLECTOR, LANGFUSE
    from onceward.workspace.folder import variables_in

    known = variables_in(env_file) if env_file else os.environ
    # In the process's environment, most such settings are meant for programs on this machine.
    wanted = (*_SERVER_VARIABLES, *LANGFUSE, *COLLECTOR) if env_file else LANGFUSE
    names = [*names, *(name for name in known if name.startswith(wanted))]
    found = {name: known[name] for name in names if name in known}
    _progress(f"Sending these variables: {', '.join(found) or 'none'}.")
    if env_file and (unused := [name for name in known if name not in found]):
        _progress(f"Not sending these, which the app does not refer to: {', '.join(unused)}.")
    return found


def _changed_since(archive: "Archive", file: Path) -> str:
    """Name the files that have been edited in the workspace since it was packaged into `file`."""
    if (folder := file.resolve().parent.parent).name != "bin":
        return ""
    paths = {name: folder.parent / name for name in archive.names}
    edited = (n for n, p in paths.items() if p.is_file() and p.read_bytes() != archive.read(n))
    return ", ".join(edited)


@commands.command()
def package(
    name: Annotated[str, Option("--output", "-o", help="The folder under bin/.")],
    app: Annotated[Path | None, Argument(help="By default, this folder's app.")] = None,
    as_json: AsJson = False,
) -> None:
    """Package an app as bin/NAME/application.kar."""
    from onceward.app.app_fields import CONFIG_FILE
    from onceward.app.loading import root_of
    from onceward.workspace.apps import load, located
    from onceward.workspace.folder import Workspace, variables_in
    from onceward.workspace.pack import archive_of

    root = root_of(entry := located(app))
    env_files = {name: variables_in(path) for name, path in Workspace(root).env_files.items()}
    archive = archive_of(load(entry), entry, root, env_files)
    path = Path("bin", name, "application.kar")
    (root / path.parent).mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(archive.data)
    (root / path).with_name(CONFIG_FILE).write_bytes(archive.read(CONFIG_FILE))
    about = {
        "archive": os.path.relpath(root / path),
        "files": len(archive.names),
        "bytes": len(archive.data),
    }
    show(about, as_json, ["{archive}: {files} files, {bytes:,} bytes.".format(**about)])


@commands.command()
def deploy(
    file: Annotated[Path, Option("--file", "-f", help="The .kar archive to upload.")],
    env_file: EnvFile = None,
    as_json: AsJson = False,
    description: Annotated[str, Option("--description", "-d", help="What has changed.")] = "",
) -> None:
    """Upload a version, and point the environment `draft` at it."""
    from onceward.workspace.archive import Archive
    from onceward.workspace.folder import workspace

    archive, client, record = Archive(file.read_bytes()), platform(), file.with_name(DEPLOYMENT)
    variables = json.dumps(_variables_to_send(archive.manifest.variables, env_file))
    form = {"variables": variables, "description": description}
    if changed := _changed_since(archive, file):
        _progress(f"Warning: the archive has older copies of {changed}. Run `package` again.")
    _progress(f"Uploading to {client.host}, installing and starting...")
    done = client.call("POST", "/deploy/", data=form, files={"archive": archive.data})
    lines = [f"App ID: {done['appId']}", *_status_lines(done["environment"])]
    if done["appKey"]:
        lines.append(f"App key, shown only now. Set APP_API_KEY to it: {done['appKey']}")
    show(done, as_json, lines)
    record.write_text(json.dumps({"host": client.host, "appId": done["appId"]}))
    workspace.remember(appId=done["appId"], environment="draft")


@commands.command()
def publish(
    name: Annotated[str, Option("--name", "-n", help="The environment.")],
    app: AppId = None,
    description: Annotated[
        str | None, Option("--description", "-d", help="What the environment is for.")
    ] = None,
    env_file: EnvFile = None,
    as_json: AsJson = False,
) -> None:
    """Point an environment at the newest version."""
    from onceward.workspace.client import app_path, environment_path
    from onceward.workspace.folder import workspace

    client = platform()
    newest = client.call("GET", app_path(app))["versions"][0]
    defaults = newest.get("defaults", ())
    given = _variables_to_send([*newest["variables"], *defaults], env_file) if env_file else None
    only_overrides = given and given.keys() <= {*defaults} - {*newest["variables"]}
    _progress(f"Starting version {newest['number']} in {name}...")
    body = {"version": newest["number"], "description": description}
    body["overrides" if only_overrides else "variables"] = given
    done = client.call("PUT", path := environment_path(app, name), body)
    show(done, as_json, [*_status_lines(done), f"It is served at {client.host}{path}"])
    workspace.remember(appId=done["appId"], environment=name, published=name)


@commands.command()
def status(app: AppId = None, name: Environment = None, as_json: AsJson = False) -> None:
    """Print an environment's status. The exit code is 1 unless it is `running`."""
    from onceward.workspace.client import environment_path

    found = platform().call("GET", environment_path(app, name))
    show(found, as_json, _status_lines(found))
    raise typer.Exit(found["status"] != "running")


@commands.command()
def rollback(
    app: AppId = None,
    name: Environment = None,
    to: Annotated[
        int | None, Option(help="The version. By default, the environment's previous one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Point an environment at an earlier version."""
    from onceward.errors import config_error
    from onceward.workspace.client import environment_path
    from onceward.workspace.folder import workspace

    used = {workspace.remembered.get(key) for key in ("environment", "published")} - {None}
    if not name and len(used) > 1:
        raise config_error(
            [f"Name the environment with -n: {' or '.join(sorted(map(str, used)))}."]
        )
    _progress("Starting the earlier version...")
    done = platform().call("POST", f"{environment_path(app, name)}/rollback", {"version": to})
    show(done, as_json, _status_lines(done))


@commands.command()
def logs(
    app: AppId = None,
    name: Environment = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on printing new entries.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print an environment's latest log entries, and its sandbox's output."""
    from itertools import chain

    from onceward.workspace.client import environment_path

    client, path = platform(), environment_path(app, name)
    later = client.events(f"{path}/notifications/message") if follow else ()
    with suppress(KeyboardInterrupt):
        for entry in chain(client.call("GET", f"{path}/logs"), later):
            show(entry, as_json, ["{timestamp:.19} {level} {logger}: {message}".format(**entry)])


@commands.command()
def effects(
    app: AppId = None,
    name: Environment = None,
    state: Annotated[
        str | None, Option(help="List only this state, such as unknown or awaiting_review.")
    ] = None,
    limit: Annotated[int, Option(help="The most actions to list.")] = 50,
    resolve: Annotated[
        tuple[str, str] | None, Option(metavar="ID succeeded|failed", help="Record this outcome.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the actions of an environment on the platform, or settle one that is in doubt."""
    from onceward.workspace.client import environment_path, segment

    client, path = platform(), f"{environment_path(app, name)}/v1/effects"
    if resolve:
        found = [
            client.call("POST", f"{path}/{segment(resolve[0])}/resolve", {"outcome": resolve[1]})
        ]
    else:
        only = {"limit": limit} | ({"state": state} if state else {})
        found = client.call("GET", path, params=only)["items"]
    lines = ["{id} {createdAt!s:.19} {tool} {state} {userId}".format(**each) for each in found]
    show(found, as_json, lines or ["No effects."])


@commands.command()
def undeploy(
    file: Annotated[
        Path | None, Option("--file", "-f", help="The .kar that was deployed, or its folder.")
    ] = None,
    app: Annotated[
        str | None, Option("--app", "-a", help="The app's id, in place of --file.")
    ] = None,
    purge: Annotated[bool, Option(help="Delete the app and all that it has stored.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop an app's environments."""
    from onceward.errors import config_error

    if bool(file) == bool(app):
        raise config_error(["Name the app with either -f or -a."])
    if file:
        if not (record := (file if file.is_dir() else file.parent) / DEPLOYMENT).exists():
            raise config_error([f"{file} has not been deployed from here. Name the app with -a."])
        app = json.loads(record.read_bytes())["appId"]
    _progress("Letting its turns finish...")
    done = platform().call("POST", "/undeploy/", {"appId": app, "purge": purge})
    show(done, as_json, [f"{app} is deleted." if purge else f"{app} is stopped. Its data stays."])
