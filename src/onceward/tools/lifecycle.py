"""Opens the tools that must connect or build an index before use, and closes them."""

from collections.abc import Collection, Mapping

from onceward._base.logs import log
from onceward._base.redaction import redact
from onceward.definition import sagas, validation
from onceward.definition.specs import ToolSpec
from onceward.errors import config_error


async def opened(
    tools: Mapping[str, ToolSpec], host_bindings: Collection[str] = (), *, is_whole: bool = True
) -> Mapping[str, ToolSpec]:
    """Open each tool that needs it, and return all the tools ready for use.

    Opening can change a tool's spec, so the tools are validated against each other again. Pass
    `is_whole=False` to skip that for a subset of an app's tools. Raises an OncewardError that lists
    every problem.
    """
    if not any(tool.open for tool in tools.values()):
        return tools
    ready, problems = {}, []
    for name, tool in tools.items():
        try:
            ready[name] = await tool.open(tool) if tool.open else tool
        except ValueError as error:
            problems.append(redact(f"Tool {name}: {error}", tool.secrets))
    ready = sagas.linked(ready) if is_whole else ready
    flaws = validation.flaws(ready, tools.keys() - ready.keys(), host_bindings) if is_whole else []
    if problems := problems + [f"Tool {flaw.tool}: {flaw.message}" for flaw in flaws]:
        raise config_error(problems)
    return ready


async def close(tools: Mapping[str, ToolSpec]) -> None:
    """Close every tool. A failure is logged, and does not keep the other tools from closing."""
    for tool in tools.values():
        try:
            if tool.close:
                await tool.close()
        except Exception:
            log.exception("%s could not be closed", tool.name)
