"""Options and helpers shared by the commands that talk to a platform."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from onceward.workspace.client import Client

DEFAULT_SESSION = "terminal"
"""The conversation that `onceward chat` continues, unless it is given another."""

AppId = Annotated[
    str | None,
    Option("--app", "-a", help="The app's id. By default, the app last deployed from here."),
]
Environment = Annotated[
    str | None, Option("--name", "-n", help="The environment. By default, the one last used here.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def show(data: Any, as_json: bool, lines: Iterable[str]) -> None:
    """Print `data` as JSON if `as_json` is set, and otherwise print `lines`."""
    from onceward.cli.screen import say

    for line in [json.dumps(data)] if as_json else lines:
        say(line)


def platform(*, as_admin: bool = False) -> "Client":
    """Return a client for the platform. `as_admin` prefers the admin key to the app's key."""
    from onceward.workspace.client import Client

    return Client(as_admin=as_admin)
