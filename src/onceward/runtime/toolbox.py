"""The ledger's `Toolbox`: an app's tools, with the guards and policies that a turn also applies."""

import copy
from typing import Self

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.context import TurnContext
from onceward.definition.specs import AgentSpec, Definition, ToolSpec
from onceward.errors import ErrorCode, OncewardError, input_error
from onceward.guards import standalone, twins
from onceward.guards.pipeline import GuardPipeline
from onceward.ledger.action import Action
from onceward.ledger.outcome import Outcome
from onceward.session.state import State
from onceward.turn.ports import AdmissionPolicy
from onceward.turn.request import Invoke


class GuardedTools:
    """Starts with the app's tools. Integrations and the gateway add theirs while it runs."""

    def __init__(
        self, definition: Definition, guards: GuardPipeline, admission: AdmissionPolicy
    ) -> None:
        self.tools = dict(definition.tools)
        self._definition = definition
        self._admission = admission
        self._guards = guards
        self._added: dict[str, GuardPipeline] = {}

    async def plan(self, tool: str, arguments: Json, scope: TurnContext) -> Action | Outcome:
        if not (spec := self.tools.get(tool)):
            raise OncewardError(ErrorCode.TOOL_NOT_FOUND, unknown_name("tool", tool, self.tools))
        if not spec.is_declared_effect:
            raise input_error(f"{tool} declares no side effect, so the ledger does not run it.")
        for problem in standalone.conversation_needs(spec, self.tools):
            raise input_error(problem)
        allowed = await self._admission.invocation(Invoke(tool, arguments), State(), scope)
        guards, given = self._guards_of(tool), dict(allowed.arguments)
        return await standalone.plan(guards, self._admission, tool, given, scope)

    async def read(
        self, tool: str, arguments: Json, scope: TurnContext, bindings: Json | None = None
    ) -> Outcome:
        guards, admission = self._guards, self._admission
        planned = await standalone.plan(guards, admission, tool, arguments, scope, bindings)
        if isinstance(planned, Outcome):
            return planned
        if planned.tool.admit:
            planned.tool.admit(scope.token)
        return await standalone.read(planned, scope)

    async def admit(self, tool: ToolSpec, scope: TurnContext) -> None:
        await self._admission.tool(tool, scope)

    def twin_key(self, tool: str, arguments: Json, values: Json) -> str:
        return self._guards_of(tool).twin_key(tool, arguments, values)

    def are_alike(self, tool: str, arguments: Json, others: Json) -> bool:
        if not (spec := self.tools.get(tool)):
            return arguments == others
        return twins.twin_key(spec, arguments, {}) == twins.twin_key(spec, others, {})

    def present(self, tool: str, outcome: Outcome) -> tuple[Outcome, str | None]:
        return self._guards_of(tool).present(tool, outcome)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.tools, other._added = self.tools.copy(), self._added.copy()
        return other

    def add(self, tool: ToolSpec) -> None:
        if tool.name in self._definition.tools:
            raise input_error(f"The ledger was opened with another tool named {tool.name}.")
        alone = Definition(app_id="", agent=AgentSpec(name=""), tools={tool.name: tool})
        self._added[tool.name], self.tools[tool.name] = GuardPipeline(alone), tool

    def remove(self, tool: str) -> None:
        if self._added.pop(tool, None):
            del self.tools[tool]

    def _guards_of(self, tool: str) -> GuardPipeline:
        return self._added.get(tool, self._guards)
