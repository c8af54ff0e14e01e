"""Compiling the tools of a ledger that has no app."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack, cast

from pydantic import ValidationError

from onceward._base.clock import clock_from
from onceward._base.json_values import Json
from onceward._base.strict_model import problems_in
from onceward.app.app_fields import AppFields
from onceward.app.compile.program import Program
from onceward.app.compile.tools import ToolCompiler
from onceward.app.tool import Tool
from onceward.app.typed.base import check_names, milliseconds
from onceward.app.typed.options import ToolOptions, tool_fields
from onceward.definition import validation
from onceward.definition.declaration import given
from onceward.definition.specs import EffectClass, Run, ToolSpec
from onceward.errors import config_error
from onceward.guards.standalone import conversation_needs
from onceward.ledger.options import LedgerOptions
from onceward.runtime.host import Host
from onceward.runtime.options import RuntimeOptions, with_worker
from onceward.runtime.options import check as check_options
from onceward.tools.http.tool import Network

DEFAULT_APP = "ledger"
_SHARED_OPTIONS = ("environment", "deps", "env", "now", "on_change", "worker")
_OPTION_OF = {
    "name": "app",
    "versionName": "release",
    "session": "lease, in milliseconds",
    "effects": "retention, in days",
}


async def open_host(database: str | None, tools: Sequence[object], options: LedgerOptions) -> Host:
    """Open an app that has these tools and no agents. This is what `Ledger.open` does."""
    check_names("option", options, LedgerOptions.__annotations__)
    retention_ms = milliseconds("retention", options.get("retention"))
    try:
        app = AppFields.model_validate(
            {
                "name": options.get("app", DEFAULT_APP),
                "versionName": options.get("release"),
                "tools": tools,
                "session": given(lease_ms=milliseconds("lease", options.get("lease"))),
                "effects": given(retention_days=retention_ms and retention_ms / 86_400_000),
            }
        )
    except ValidationError as error:
        raise config_error([_by_option(each) for each in problems_in(error)]) from None
    shared = {name: options.get(name) for name in _SHARED_OPTIONS}
    running = cast(RuntimeOptions, {"database": database, **shared})
    check_options(running)
    definition = Program(app, default_effect="side-effect").compiled(running)
    specs = definition.tools
    _refuse(each for tool in specs.values() for each in conversation_needs(tool, specs))
    return await Host.open(definition, with_worker(running))


def foreign_tool(
    name: str, description: str, input_schema: Json, run: Run, /, **options: Unpack[ToolOptions]
) -> ToolSpec:
    """Return the spec of a tool that another framework or an MCP server runs.

    Raises:
        OncewardError: CONFIG_INVALID if an option is wrong, or needs a conversation or other tools.
        TypeError: For an unknown option.
    """
    check_names(f"option of the tool {name}", options, ToolOptions.__annotations__)
    try:
        fields: Json = {"description": description} | tool_fields(options, (), _no_other_tools)
        tool = Tool(name=name, input_schema={"type": "object"} | input_schema, **fields)
        spec = _as_action(ToolCompiler(Network({}, clock_from(None), None), Path()).spec(tool, run))
    except ValidationError as error:
        raise config_error([f"Tool {name}: {each}" for each in problems_in(error)]) from None
    except ValueError as error:
        raise config_error([f"Tool {name}: {error}"]) from None
    flaws = (f"Tool {name}: {flaw.message}" for flaw in validation.flaws({name: spec}, set()))
    ignored = tool.ignored_options(is_idempotent=spec.retry.idempotent)
    _refuse([*flaws, *ignored, *conversation_needs(spec, {})])
    return spec


def _as_action(tool: ToolSpec) -> ToolSpec:
    """A tool that is given to a ledger is there to act, so the default is a side effect."""
    is_undeclared = tool.effect is EffectClass.UNDECLARED
    return replace(tool, effect=EffectClass.SIDE_EFFECT) if is_undeclared else tool


def _no_other_tools(_: object) -> str:
    raise ValueError("Its guards cannot call other tools.")


def _by_option(problem: str) -> str:
    """Name the ledger's option in a problem that names the app's field behind it."""
    field, _, rest = problem.partition(":")
    return f"{_OPTION_OF.get(field.partition('.')[0], field)}:{rest}"


def _refuse(problems: Iterable[str]) -> None:
    if listed := list(problems):
        raise config_error(listed)
