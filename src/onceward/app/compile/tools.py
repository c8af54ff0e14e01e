"""Compiling each type of `Tool` into a `ToolSpec`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol

from onceward._base.json_schema import Shapes, with_defaults
from onceward._base.json_values import Json
from onceward._base.leniency import converted
from onceward.app.compile.toolset import Toolset
from onceward.app.tool import CodeType, Tool, ToolType
from onceward.definition import rules, sagas, validation
from onceward.definition.business_rules import RuleCheck
from onceward.definition.declaration import IN_CODE, Effect, given
from onceward.definition.specs import Parsed, Run, ToolSpec
from onceward.search.embeddings import DEFAULT_MODEL
from onceward.tools import first_release
from onceward.tools.hooks import hook, reconciler
from onceward.tools.http.tool import HttpBackend, Network, diagnostics_of
from onceward.tools.inline.javascript import JavaScript, inexact_inputs
from onceward.tools.inline.job import Interpreter
from onceward.tools.inline.python import Python
from onceward.tools.inline.tool import TIME_TO_REPORT, Inline
from onceward.tools.knowledge.tool import Knowledge
from onceward.tools.mcp.tool import Links, McpBackend
from onceward.tools.signature import name_of


class RemoteCode(Protocol):
    """Runs an app's code in another process, such as a sandbox, when this one does not have it."""

    def tool(self, tool: Tool) -> Json:
        """Return the fields of a `ToolSpec` that say how the tool runs."""

    def hook(self, tool: Tool, name: str) -> Run:
        """Return a callable that runs one of those that `ToolCompiler.hooks` names."""


class ToolCompiler:
    """Compiles one app's tools, which share MCP connections and inline interpreters."""

    def __init__(self, network: Network, root: Path, remote_code: RemoteCode | None = None) -> None:
        self._network = network
        self._root = root
        self._remote_code = remote_code
        self._links: Links = {}
        self._http: dict[str, HttpBackend] = {}

    def specs(
        self, toolset: Toolset, default_effect: Effect | None, host_bindings: tuple[str, ...]
    ) -> tuple[dict[str, ToolSpec], list[str]]:
        """Return the specs that could be built, and a message for each mistake in the set."""
        specs, problems = {}, list(toolset.problems)
        for name, tool in toolset.tools.items():
            try:
                specs[name] = self.spec(
                    tool if tool.effect else tool.model_copy(update={"effect": default_effect})
                )
            except ValueError as error:
                problems.append(f"Tool {name}: {error}")
        specs = sagas.linked(specs)
        flaws = validation.flaws(specs, toolset.names - specs.keys(), host_bindings)
        flaws += [flaw for tool in self._http.values() for flaw in tool.flaws()]
        return specs, problems + [f"Tool {flaw.tool}: {flaw.message}" for flaw in flaws]

    def diagnostics(self) -> Json:
        """Return the state of each HTTP tool's circuit breaker."""
        return diagnostics_of(self._http)

    def spec(self, tool: Tool, run: Run | None = None) -> ToolSpec:
        """Return one tool's spec, or raise a `ValueError` that says what is wrong with the tool.

        Give `run` for a tool whose code is not the app's, such as another framework's.
        """
        declared = tool.spec_fields() | self._hook_fields(tool)
        if request := tool.request:
            timeout_ms = tool.timeout and max(1, round(tool.timeout * 1000))
            own = given(timeout_ms=timeout_ms, retry=_retry(tool, request.retry))
            if request.idempotency and not request.idempotency.window_ms:
                stated = {"window_ms": tool.idempotency_window_ms}
                own["idempotency"] = request.idempotency.model_copy(update=stated)
            operation = request.model_copy(update=own)
            http = HttpBackend(operation, self._network, idempotent=tool.idempotent, **declared)
            self._http[tool.name] = http
            return replace(http.spec, **given(resend_window_ms=tool.idempotency_window_ms))
        limits = given(timeout=tool.timeout, resend_window_ms=tool.idempotency_window_ms)
        running = {"run": run} if run else self._running_fields(tool)
        fields = declared | limits | _parsing_fields(tool) | running
        spec = ToolSpec(**fields, retry=_retry(tool, rules.Retry()))
        return replace(spec, open=partial(self._opened, tool, spec)) if tool.server else spec

    async def _opened(self, tool: Tool, declared: ToolSpec, spec: ToolSpec) -> ToolSpec:
        """Open an MCP tool, and bind its hooks to the inputs that its server lists."""
        assert declared.open
        spec = await declared.open(spec)
        listed = tool.model_copy(update={"input_schema": spec.input_schema})
        return replace(spec, **self._hook_fields(listed))

    def _hook_fields(self, tool: Tool) -> Json:
        hooks = self.hooks(tool)
        checks = [
            RuleCheck(_rule_name(each, position), hooks.pop(f"check {position}"))
            for position, each in enumerate(tool.check or (), 1)
        ]
        return hooks | {"checks": tuple(checks)}

    def hooks(self, tool: Tool) -> Json:
        """Return the tool's `prepare`, `review_if`, `reconcile`, and `check 1` and so on."""
        hooks: Json = {}
        declared = {"prepare": tool.prepare, "review_if": tool.review, "reconcile": tool.reconcile}
        for position, each in enumerate(tool.check or (), 1):
            declared[f"check {position}"] = each if callable(each) else "code"
        for name, function in declared.items():
            if callable(function) and name == "reconcile":
                hooks[name] = reconciler(function)
            elif callable(function):
                own = tool.python_function if name.startswith("check") else None
                schema = None if tool.steps else tool.input_schema  # a saga's comes from its steps
                hooks[name] = hook(function, schema or {}, own)
            elif function == IN_CODE:
                if not self._remote_code:
                    raise ValueError("It was saved with a function that is not registered here.")
                hooks[name] = self._remote_code.hook(tool, name)
        return hooks

    def _running_fields(self, tool: Tool) -> Json:
        if tool.type is ToolType.SAGA:
            return {"run": sagas.not_sent}
        if self._remote_code and tool.type is not ToolType.LIBRARY:
            if tool.server and tool.server.command:
                raise ValueError("A hosted app reaches an MCP server by its URL, not by a command.")
            if not tool.server:
                return self._remote_code.tool(tool)
        if tool.server:
            return McpBackend(
                tool.name, tool.server, self._network.env, self._root, self._links
            ).fields
        if function := tool.python_function:
            fields: Json = {"run": function.run, "check": function.check, "parse": function.parse}
            if tool.has_typed_inputs:
                fields["convert"] = function.convert
            if tool.has_typed_inputs and not function.applies_guards:
                earlier = partial(
                    first_release.descriptions, function.function, tool.description or ""
                )
                fields["as_first_released"] = earlier
            return fields
        return self._inline(tool) if tool.type is ToolType.INLINE else self._knowledge(tool)

    @cached_property
    def _interpreters(self) -> dict[CodeType | None, Interpreter]:
        return {CodeType.JAVASCRIPT: JavaScript(), CodeType.PYTHON: Python()}

    def _inline(self, tool: Tool) -> Json:
        limits = given(
            seconds=tool.timeout, megabytes=tool.memory_limit_mb, allowed_hosts=tool.allowed_hosts
        )
        interpreter = self._interpreters[tool.code_type]
        inline = Inline(interpreter, tool.func or "", tool.input_schema or {}, **limits)
        return {
            "run": inline.run,
            "close": interpreter.close,
            "timeout": inline.seconds + TIME_TO_REPORT,
            "target": [tool.func, tool.allowed_hosts],
        }

    def _knowledge(self, tool: Tool) -> Json:
        knowledge = Knowledge(
            [self._root / source for source in tool.sources or ["knowledge"]],
            Path(self._network.env.get("ONCEWARD_CACHE_DIR") or ".onceward"),
            model=DEFAULT_MODEL if tool.embeddings is True else tool.embeddings or None,
            **given(limit=tool.top_k),
        )

        async def indexed(spec: ToolSpec) -> ToolSpec:
            await knowledge.open()
            return spec

        return {"run": knowledge.run, "open": indexed, "close": knowledge.close}


def _parsing_fields(tool: Tool) -> Json:
    """Return `parse`, `check` and `convert`, as far as a tool's schema alone gives them."""
    if not (tool.is_function or tool.type is ToolType.INLINE):
        return {}

    def parse(arguments: Json) -> Parsed:
        shown = with_defaults(arguments, Shapes(tool.input_schema or {}))
        # Inline code is given only top-level defaults, so nested ones must not be shown.
        if tool.type is ToolType.INLINE:
            shown |= arguments
        return Parsed(arguments, shown, arguments)

    is_javascript = tool.code_type is CodeType.JAVASCRIPT
    return {
        "parse": parse,
        "check": inexact_inputs if is_javascript else None,
        "convert": partial(converted, tool.input_schema or {}) if tool.has_typed_inputs else None,
    }


def _rule_name(check: Callable[..., Any] | str, position: int) -> str:
    name = name_of(check) if callable(check) else check.partition(":")[2]
    return f"number {position}" if name == "<lambda>" else name


def _retry(tool: Tool, otherwise: rules.Retry) -> rules.Retry:
    """Return the tool's own retry policy, or else as much of `otherwise` as the tool allows."""
    if tool.idempotent is False and tool.effect != "read-only":
        otherwise = otherwise.model_copy(update={"attempts": 1})
    return (tool.retry or otherwise).model_copy(update=given(idempotent=tool.idempotent))
