"""The `onceward-platform` command."""

import os
from enum import StrEnum
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from onceward.cli.running import SETTINGS, run

if TYPE_CHECKING:
    from onceward.platform.sandboxes.base import Sandbox

commands = typer.Typer(**SETTINGS)


class SandboxKind(StrEnum):
    """The values of `--sandbox`."""

    PROCESS = "process"
    GVISOR = "gvisor"
    KUBERNETES = "kubernetes"


@commands.callback()
def platform() -> None:
    """Host Onceward apps."""


@commands.command()
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on.")] = 8800,
    data: Annotated[Path, Option(help="The folder for its key, caches and SQLite file.")] = Path(
        ".onceward-platform"
    ),
    database: Annotated[
        str | None,
        Option(
            envvar="ONCEWARD_DATABASE_URL", help="The database's URL. By default, SQLite in --data."
        ),
    ] = None,
    sandbox: Annotated[
        SandboxKind, Option(help="Where apps' own code runs.")
    ] = SandboxKind.PROCESS,
    sandbox_memory: Annotated[
        int, Option(min=128, help="The memory limit of each app, in megabytes.")
    ] = 512,
    sandbox_network: Annotated[
        bool, Option("--sandbox-network", help="Let apps' own code open network connections.")
    ] = False,
    image: Annotated[
        str | None,
        Option(
            envvar="ONCEWARD_IMAGE", help="The platform's container image, which sandbox pods run."
        ),
    ] = None,
    runtime_class: Annotated[
        str | None, Option(help="The RuntimeClass of sandbox pods, such as gvisor.")
    ] = None,
    allow_network: Annotated[
        list[str] | None,
        Option(metavar="CIDR", help="Private addresses that the platform may reach for apps."),
    ] = None,
    tool_library: Annotated[
        list[Path] | None, Option(exists=True, help="A config.yml whose tools every app can list.")
    ] = None,
) -> None:
    """Start the platform. Its admin key is ONCEWARD_ADMIN_KEY, or is printed the first time."""
    import asyncio

    from onceward._base import http_pool
    from onceward.platform import addresses, serving
    from onceward.server.listening import bound

    try:
        http_pool.restrict(
            partial(addresses.permits, [ip_network(n, False) for n in allow_network or ()])
        )
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--allow-network") from None
    if runtime_class and sandbox is not SandboxKind.KUBERNETES:
        raise typer.BadParameter(
            "It is only for --sandbox kubernetes.", param_hint="--runtime-class"
        )
    data = data.resolve()
    chosen = _sandbox(sandbox, data, sandbox_memory, sandbox_network, image, runtime_class)
    with bound(host, port) as listener:
        url = database or f"sqlite:///{data / 'platform.db'}"
        asyncio.run(serving.serve(listener, data, url, chosen, tool_library or ()))


def _sandbox(
    kind: SandboxKind,
    data: Path,
    megabytes: int,
    has_network: bool,
    image: str | None,
    runtime_class: str | None,
) -> "Sandbox":
    from onceward.platform.sandboxes import gvisor, kubernetes, process

    if kind is SandboxKind.PROCESS:
        return process.ProcessSandbox(data, megabytes)
    if kind is SandboxKind.GVISOR:
        return gvisor.GvisorSandbox(data, megabytes, has_network)
    if not image:
        raise typer.BadParameter("The kubernetes sandbox needs it.", param_hint="--image")
    uid = os.environ.get("ONCEWARD_POD_UID")
    return kubernetes.KubernetesSandbox(
        kubernetes.Cluster(), image, megabytes, has_network, runtime_class, replica_uid=uid
    )


def main() -> None:
    run(commands)
