"""One upstream tool as the gateway offers it: its effect, its `ToolSpec`, and one call of it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial

import mcp_types as types

from onceward._base.json_values import Json
from onceward._base.schemas import Schema
from onceward._base.suggestions import unknown_name
from onceward.app.standalone import foreign_tool
from onceward.app.typed.guards import Review, Threshold
from onceward.context import current
from onceward.definition.business_rules import Requirement, RuleCheck
from onceward.definition.declaration import Effect
from onceward.definition.specs import ToolSpec
from onceward.definition.validation import unknown_input
from onceward.errors import ToolError, ToolFault, config_error
from onceward.gateway.client import Exchange, as_json
from onceward.gateway.config import ToolEntry
from onceward.gateway.relay import Caller
from onceward.gateway.upstream import Upstream
from onceward.tools.mcp.tool import content_of


@dataclass(frozen=True)
class OfferedTool:
    """One definition of a tool. If the upstream changes the tool, there is a new `OfferedTool`."""

    name: str
    """The name that clients use, which has the upstream's prefix."""
    upstream: Upstream
    remote: types.Tool
    """The tool as the upstream lists it."""

    @property
    def entry(self) -> ToolEntry:
        return self.upstream.settings.entry.tools.get(self.remote.name) or ToolEntry()

    @property
    def effect(self) -> Effect:
        """The effect in the config, or else that of trusted annotations, or else `side-effect`."""
        entry, hints = self.entry, self.remote.annotations
        if entry.effect:
            return entry.effect
        if not (hints and self.upstream.settings.entry.trust_annotations):
            return "side-effect"
        if hints.read_only_hint and not entry.side_effect_options:
            return "read-only"
        return "destructive" if hints.destructive_hint and entry.confirm else "side-effect"

    @property
    def is_read_only(self) -> bool:
        return self.effect == "read-only"

    @cached_property
    def listed(self) -> types.Tool:
        """The tool as clients see it. Its hints say how the gateway treats it."""
        hints: Json = {"read_only_hint": self.is_read_only}
        if self.effect == "destructive":
            hints["destructive_hint"] = True
        annotations = (self.remote.annotations or types.ToolAnnotations()).model_copy(update=hints)
        # `execution` offers MCP's tasks, which the gateway does not pass on.
        changes = {"name": self.name, "annotations": annotations, "execution": None}
        return self.remote.model_copy(update=changes)

    @cached_property
    def spec(self) -> ToolSpec:
        """The ledger's tool for a side effect. Raises an OncewardError if its entry is wrong."""
        entry = self.entry
        spec = foreign_tool(
            self.name,
            self.remote.description or self.name,
            _usable(self.remote.input_schema),
            partial(self.act, None),
            effect=self.effect,
            confirm=entry.confirm,
            review=_review(entry),
            idempotent=entry.idempotent,
            timeout=timedelta(seconds=entry.timeout),
            version=self.upstream.version_of(self.remote),
        )
        problems = [unknown_input(each.of, spec) for each in entry.limits if each.of]
        for rule in entry.require:
            if not (reader := self._sibling(rule.tool)):
                problems.append(unknown_name("tool of this server", rule.tool, self.upstream.tools))
            elif not reader.is_read_only:
                problems.append(f"{rule.tool} is required, and so must be declared read-only.")
        if any(problems):
            raise config_error(list(filter(None, problems)))
        checks = (RuleCheck(r.name or r.tool, partial(self._meet, r)) for r in entry.require)
        return replace(spec, checks=tuple(checks), limits=entry.limits)

    def _sibling(self, name: str) -> "OfferedTool | None":
        remote = self.upstream.tools.get(name)
        return OfferedTool(name, self.upstream, remote) if remote else None

    async def _meet(self, rule: Requirement, given: Json) -> None:
        """Ask the upstream's tool that a requirement names, and judge its result."""
        call, reader = current.get(), self._sibling(rule.tool)
        if not (reader and reader.is_read_only):
            raise ToolError(f"The server no longer has the read-only tool {rule.tool}.")
        arguments = rule.arguments_for(reader.remote.input_schema, given, call.context)
        result = await reader.call(arguments, None, call.request.user_id or "")
        if result.is_error:
            raise ToolError(f"{rule.tool} failed.")
        rule.judge(content_of(result))

    async def call(
        self, arguments: Json, caller: Caller | None, user: str, key: str | None = None
    ) -> types.CallToolResult:
        """Call the upstream once. It takes and raises what `Upstream.call` does."""
        return await self.upstream.call(
            self.remote,
            arguments,
            exchange=Exchange(caller),
            user=user,
            key=key,
            timeout=self.entry.timeout,
            trusts_errors=self.entry.on_error == "failed",
        )

    async def act(self, caller: Caller | None, arguments: Json) -> Json:
        """Make the send that the ledger has claimed, and return the result for it to keep."""
        send = current.get()
        result = await self.call(
            arguments, caller, send.request.user_id or "", send.idempotency_key
        )
        if not result.is_error:
            return as_json(result)
        # The tool may have failed halfway, unless the config promises otherwise.
        kind = ToolError if self.entry.on_error == "failed" else ToolFault
        said = " ".join(each.text for each in result.content if isinstance(each, types.TextContent))
        fault = kind("The MCP server reported an error.", diagnosis=said)
        fault._reply = as_json(result)
        raise fault


def _review(entry: ToolEntry) -> Review | bool:
    if not (rule := entry.review):
        return False
    threshold = Threshold(rule.when.path, rule.when.above) if rule.when else None
    return Review(when=threshold, expires=timedelta(milliseconds=rule.ttl_ms))


def _usable(schema: Json) -> Json:
    """Return an input schema, or one that leaves the checking to the upstream if it is invalid."""
    try:
        Schema(schema)
    except ValueError:
        return {"type": "object"}
    return schema
