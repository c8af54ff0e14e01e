"""The tools and prompts that the gateway offers, under names that no two upstreams share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mcp_types as types

from onceward._base.suggestions import unknown_name
from onceward.definition.validation import Place
from onceward.errors import OncewardError
from onceward.gateway.tool import OfferedTool
from onceward.gateway.upstream import Upstream

STATUS_TOOL = "onceward_status"


class Problem(NamedTuple):
    """A way in which the upstreams' lists do not fit the settings, and the setting at fault."""

    place: Place
    message: str


class OfferedPrompt(NamedTuple):
    upstream: Upstream
    remote: types.Prompt
    """The prompt as the upstream lists it."""


@dataclass(frozen=True)
class Catalogue:
    """What the upstreams offered at one moment, by the names that clients use."""

    tools: Mapping[str, OfferedTool]
    prompts: Mapping[str, OfferedPrompt]
    problems: Sequence[Problem] = ()

    def updated(self, upstreams: Sequence[Upstream]) -> "Catalogue":
        """Return the catalogue of the upstreams' present lists.

        If two upstreams claim a name, the one that has it now keeps it, so that no upstream can
        take over another's calls. The other's tool or prompt is left out, and noted in `problems`.
        """
        problems = [problem for each in upstreams for problem in _entries_without_tool(each)]
        tools = _owners("tool", upstreams, lambda each: each.tools, self.tools, problems)
        prompts = _owners("prompt", upstreams, lambda each: each.prompts, self.prompts, problems)
        offered = (self._same_or_new(OfferedTool(name, *owned)) for name, owned in tools.items())
        return Catalogue(
            {tool.name: tool for tool in offered if _fits_its_entry(tool, problems)},
            {name: OfferedPrompt(*owned) for name, owned in prompts.items()},
            problems,
        )

    @property
    def listed_prompts(self) -> list[types.Prompt]:
        return [
            each.remote.model_copy(update={"name": name}) for name, each in self.prompts.items()
        ]

    def _same_or_new(self, tool: OfferedTool) -> OfferedTool:
        """Keep the object of a tool that has not changed, since its spec takes time to compile."""
        return self.tools[tool.name] if self.tools.get(tool.name) == tool else tool


def _fits_its_entry(tool: OfferedTool, problems: list[Problem]) -> bool:
    """Return whether the ledger can take a tool as it is configured, or else add a problem."""
    try:
        return tool.is_read_only or bool(tool.spec)
    except OncewardError as error:
        place = "servers", tool.upstream.name, "tools", tool.remote.name
        problems.append(Problem(place, error.message))
        return False


def _owners(
    kind: str,
    upstreams: Sequence[Upstream],
    items_of: Callable[[Upstream], Mapping[str, Any]],
    before: Mapping[str, OfferedTool | OfferedPrompt],
    problems: list[Problem],
) -> dict[str, tuple[Upstream, Any]]:
    """Return the upstream and the item for each offered name, and add each clash to `problems`."""
    claims: dict[str, list[tuple[Upstream, Any]]] = {}
    for upstream in upstreams:
        for name, item in items_of(upstream).items():
            claims.setdefault(upstream.settings.entry.prefix + name, []).append((upstream, item))
    for upstream, _ in claims.pop(STATUS_TOOL, ()) if kind == "tool" else ():
        problems.append(_clash(kind, STATUS_TOOL, upstream, "The gateway itself"))
    owners = {}
    for name, rivals in claims.items():
        holder = before[name].upstream if name in before else None
        owners[name], *others = sorted(rivals, key=lambda claim: claim[0] is not holder)
        owner = f"The server {owners[name][0].name!r}"
        problems += [_clash(kind, name, upstream, owner) for upstream, _ in others]
    return owners


def _clash(kind: str, name: str, upstream: Upstream, owner: str) -> Problem:
    advice = f"Give {upstream.name!r} a prefix in the config, such as `prefix: {upstream.name}_`."
    return Problem(
        ("servers", upstream.name), f"{owner} also has a {kind} named {name!r}. {advice}"
    )


def _entries_without_tool(upstream: Upstream) -> Iterable[Problem]:
    for name in upstream.settings.entry.tools:
        if name not in upstream.tools:
            message = unknown_name("tool of this server", name, upstream.tools)
            yield Problem(("servers", upstream.name, "tools", name), message)
