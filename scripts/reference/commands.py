"""The page of commands, from the same definitions as `--help`."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from onceward.cli import runner
from onceward.platform import cli
from scripts.reference.markdown import code, table


def page() -> Iterator[str]:
    yield "# Commands"
    yield "Every command also takes `--help`."
    yield from _sections("onceward", get_command(runner.commands))
    yield from _sections("onceward-platform", get_command(cli.commands))


def _sections(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, inner in sorted(command.commands.items()):
            yield from _sections(f"{name} {word}", inner)
        return
    yield f"## {name}"
    yield command.help
    if command.params:
        yield table(["Argument", "Default", "Meaning"], map(_row, command.params))


def _row(parameter: Any) -> list[str]:
    names = [*parameter.opts, *parameter.secondary_opts]
    if parameter.param_type_name == "argument":
        names = [parameter.name.upper() + "..." * (parameter.nargs < 0)]
    elif not parameter.is_flag:
        choices = "|".join(map(str, parameter.type_descriptor.choices or ()))
        names[-1] += f" {parameter.metavar or choices or names[0].lstrip('-').upper()}"
    default = getattr(parameter.default, "value", parameter.default)
    if parameter.secondary_opts:
        default = names[0] if default else names[-1]
    shown = [f"${parameter.envvar}"] * bool(parameter.envvar) + [default] * bool(default)
    return [code(names), "Required" if parameter.required else code(shown), parameter.help]
