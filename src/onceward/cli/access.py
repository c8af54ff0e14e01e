"""The commands for an app's keys, and for the providers' keys that a platform holds."""

from typing import Annotated

import typer
from typer import Argument, Option

from onceward.cli.common import AppId, AsJson, platform, show

commands = typer.Typer()
keys = typer.Typer(help="Manage an app's API keys.", no_args_is_help=True)
connections = typer.Typer(
    help="Manage the model providers' keys that the platform holds for apps.", no_args_is_help=True
)
commands.add_typer(keys, name="keys")
commands.add_typer(connections, name="connections")

ConnectionName = Annotated[str, Argument(help="The connection's name.")]


@keys.command("list")
def list_keys(app: AppId = None, as_json: AsJson = False) -> None:
    """List an app's keys by id and label."""
    from onceward.workspace.client import app_path

    found = platform().call("GET", f"{app_path(app)}/keys")
    show(found, as_json, ["{id} {createdAt:.19} {label}".format(**key) for key in found])


@keys.command("create")
def create_key(
    label: Annotated[str, Option(help="What the key is for.")] = "",
    app: AppId = None,
    as_json: AsJson = False,
) -> None:
    """Create a key and print it. The key cannot be shown again."""
    from onceward.workspace.client import app_path

    made = platform().call("POST", f"{app_path(app)}/keys", {"label": label})
    show(made, as_json, [made["key"]])


@keys.command("revoke")
def revoke_key(
    key_id: Annotated[str, Argument(help="An id from `keys list`.")], app: AppId = None
) -> None:
    """Revoke the key with this id."""
    from onceward.workspace.client import app_path, segment

    platform().call("DELETE", f"{app_path(app)}/keys/{segment(key_id)}")


@connections.command("list")
def list_connections(as_json: AsJson = False) -> None:
    """List the connections, and the apps that may use each."""
    found = platform(as_admin=True).call("GET", "/api/v2/connections")
    show(
        found,
        as_json,
        [f"{c['name']}: granted to {', '.join(c['apps']) or 'no app'}" for c in found],
    )


@connections.command("set")
def set_connection(
    name: ConnectionName,
    api_key: Annotated[
        str, Option(prompt="The provider's key", hide_input=True, help="Asked for if not given.")
    ],
    base_url: Annotated[
        str | None, Option(help="The API's URL. By default, the vendor's own.")
    ] = None,
) -> None:
    """Store a key under the name that apps give as a model's `connection`."""
    from onceward.workspace.client import segment

    body = {"apiKey": api_key, "baseUrl": base_url}
    platform(as_admin=True).call("PUT", f"/api/v2/connections/{segment(name)}", body)


@connections.command("delete")
def delete_connection(name: ConnectionName) -> None:
    """Delete a connection and its key."""
    from onceward.workspace.client import segment

    platform(as_admin=True).call("DELETE", f"/api/v2/connections/{segment(name)}")


@connections.command()
def grant(
    name: ConnectionName,
    app: AppId = None,
    revoke: Annotated[bool, Option("--revoke", help="Withdraw the permission.")] = False,
) -> None:
    """Let an app use a connection. With --revoke, withdraw that permission."""
    from onceward.workspace.client import app_path, segment

    path = f"{app_path(app)}/connections/{segment(name)}"
    platform(as_admin=True).call("DELETE" if revoke else "PUT", path)
