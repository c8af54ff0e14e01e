"""What the commands that speak to a platform share."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from onceward.workspace.client import Client

AppId = Annotated[
    str | None, Option("--app", "-a", help="By default, the one last deployed from here.")
]
Environment = Annotated[
    str | None, Option("--name", "-n", help="By default, the one last used here.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def show(data: Any, as_json: bool, lines: Iterable[str]) -> None:
    from onceward.cli.screen import say

    for line in [json.dumps(data)] if as_json else lines:
        say(line)


def platform(*, as_admin: bool = False) -> "Client":
    from onceward.workspace.client import Client

    return Client(as_admin=as_admin)
