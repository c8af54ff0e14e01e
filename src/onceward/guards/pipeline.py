"""Applying the guards to a call, in order. This implements the turn's `Guards` protocol."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from onceward._base import json_path
from onceward._base.json_values import Json, dumps
from onceward._base.redaction import MASK
from onceward._base.schemas import Problem
from onceward._base.suggestions import unknown_name
from onceward.definition.built_in_guardrails import placeholders_in
from onceward.definition.specs import Definition, Parsed, ToolSpec
from onceward.errors import ErrorCode
from onceward.guards import after_call, bindings, guests, prepare, schedule, steps, twins
from onceward.guards.dependencies import Halt, InputResolver, Resolution
from onceward.guards.inputs import Inputs
from onceward.guards.result_views import ResultView
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.events import Bound, Call, CallFinished, Event, Question
from onceward.session.model_wording import describe
from onceward.session.state import State
from onceward.turn.ports import Verdict


class GuardPipeline:
    """Decides what each call needs next, and what follows from its outcome."""

    def __init__(self, definition: Definition) -> None:
        self._tools = definition.tools
        self._timezone = definition.timezone
        self._max_schema_chars = definition.routing.max_schema_chars
        self._offered = {
            key: [name for name in agent.tools if not self._tools[name].internal]
            for key, agent in definition.agents.items()
        }
        hidden: defaultdict[str, list[str]] = defaultdict(list)
        for name, tool in self._tools.items():
            hidden[name] += [*tool.rules.references.consume, *tool.rules.filled_inputs]
            if navigation := tool.rules.navigates_to:
                hidden[navigation.tool] += navigation.map
        self._inputs = {
            n: Inputs(t, map(json_path.keys, hidden[n])) for n, t in self._tools.items()
        }
        self._views = {name: ResultView(tool) for name, tool in self._tools.items()}

    def offered(self) -> dict[str, Json]:
        """Return the schema of each tool that a model may call, without its hidden inputs."""
        return {
            name: self._inputs[name].offered for names in self._offered.values() for name in names
        }

    def schema(self, tool: str) -> Json:
        """Return a tool's input schema as a model sees it, without the inputs that guards fill."""
        return self._inputs[tool].offered

    def screen(self, tool: str, arguments: Json) -> Json:
        """Return a model's arguments without the inputs that guards fill."""
        return self._inputs[tool].screen(arguments) if tool in self._inputs else arguments

    def examine(self, call: Call, state: State) -> Verdict:
        """Return what comes next for a call: an action, a lookup, a question or a refusal."""
        if call.flaw:
            return _invalid(call.flaw)
        known = self._offered.get(call.agent, ()) if call.origin == "model" else self._tools.keys()
        if call.tool not in known:
            return _invalid(unknown_name("tool", call.tool, known), ErrorCode.TOOL_NOT_FOUND)
        tool = self._tools[call.tool]
        if refusal := guests.refusal(tool, state) or bindings.unbound(
            tool, self._tools.values(), state
        ):
            return refusal
        try:
            return self._verdict(tool, call, self._resolver(call, state))
        except Halt as halt:
            if isinstance(halt.verdict, Question):
                return replace(halt.verdict, fingerprint=tool.fingerprint)
            return halt.verdict

    def _verdict(self, tool: ToolSpec, call: Call, resolver: InputResolver) -> Verdict:
        """Validate and complete a call's arguments. Raise `Halt` if another step must come first.

        The user's own inputs are checked first, so that no dependency runs for an incomplete call.
        """
        if call.purpose == "choose":
            resolver.choose_only(tool)
            return Outcome(
                "succeeded", next((picked.shown for _, _, picked in resolver.picks), None)
            )
        inputs = self._inputs[tool.name]
        arguments = inputs.tidy(call.arguments)
        for mask in placeholders_in(arguments, MASK if call.origin == "model" else None):
            advice = "Ask the user to enter it in a form, or to choose a saved one."
            return _invalid(f"Not run: {mask} stands for a value that is masked here. {advice}")
        if problems := inputs.own_problems(arguments):
            return self._ask_or_reject(tool, problems)
        resolution = resolver.fill(tool, arguments)
        if problems := inputs.problems(resolution.arguments):
            if call.origin == "host" or not any(inputs.is_hidden(p.pointer) for p in problems):
                return self._ask_or_reject(tool, problems)
            return self._unfilled(tool, problems)
        action = resolver.action(resolution)
        if tool.is_read_only:
            return action
        preview = self._preview(resolver, resolution, arguments)
        action = replace(action, preview=preview)
        if not (tool.is_declared_effect or tool.needs_confirmation):
            return prepare.completed(action, resolver)
        parsed = _parsed(tool, resolution.arguments)
        action = replace(action, shown=self._visible(parsed.shown, resolution, arguments))
        timed = schedule.scheduled(action, self._timezone, resolver.now)
        if isinstance(timed, Outcome):
            return timed
        action = prepare.completed(timed, resolver)
        if tool.steps:
            action = steps.with_steps(action, parsed.frozen, resolution, resolver)
        twin_key = twins.twin_key(tool, parsed.meant, action.values)
        return replace(action, arguments=parsed.frozen, twin_key=twin_key)

    def twin_key(self, tool: str, arguments: Json, values: Json) -> str:
        """Return the twin key of a stored action, computed with the tool as it is defined now."""
        spec = self._tools[tool]
        return twins.twin_key(spec, _parsed(spec, arguments).meant, values)

    def _ask_or_reject(self, tool: ToolSpec, problems: list[Problem]) -> Verdict:
        """Reject the call if an input is wrong. If inputs are only missing, ask the user."""
        if wrong := [problem for problem in problems if not problem.missing]:
            fields = [problem.pointer for problem in wrong]
            said = "; ".join(map(str, wrong[:10]))
            said += self._inputs[tool.name].unseen_part(fields[0], self._max_schema_chars)
            return _invalid(f"Invalid arguments: {said}", fields=fields)
        return self._inputs[tool.name].question([problem.pointer for problem in problems])

    def _unfilled(self, tool: ToolSpec, problems: list[Problem]) -> Outcome:
        """Refuse a call whose hidden input is absent or wrong, since nobody can type that in."""
        consumed = tool.rules.references.consume.values()
        sources = [
            other.name
            for other in self._tools.values()
            if (other.rules.navigates_to and other.rules.navigates_to.tool == tool.name)
            or (other.rules.references.publish and other.rules.references.publish.name in consumed)
        ]
        places = ", ".join(problem.pointer for problem in problems)
        if not sources:
            message = f"The dependencies of {tool.name} gave nothing usable for {places}."
            return Outcome("failed", failure=Failure(ErrorCode.DEPENDENCY_FAILED, message))
        message = f"{tool.name} needs {places}, which the user chooses from {' or '.join(sources)}."
        return _invalid(f"{message} Call that first.", ErrorCode.DEPENDENCY_UNMET)

    def _preview(self, resolver: InputResolver, resolution: Resolution, given: Json) -> Json:
        """Return what the user approves, built from what will be sent and never by a model."""
        if declared := resolution.tool.confirmation.preview:
            return {
                name: resolver.value(source, resolution, name) for name, source in declared.items()
            }
        shown = self._visible(resolution.arguments, resolution, given)
        return shown | {name: picked.label for _, name, picked in resolver.picks}

    def _visible(self, arguments: Json, resolution: Resolution, given: Json) -> Json:
        """Return the arguments to show the user.

        A hidden input is included if the host gave it, unless a guard then overwrote it.
        """
        kept = (k for k, v in given.items() if k in arguments and resolution.arguments.get(k) == v)
        return self._inputs[resolution.tool.name].screen(arguments) | {
            k: arguments[k] for k in kept
        }

    def conclude(self, call: Call, outcome: Outcome, state: State, now: int) -> list[Event]:
        """Return the events that end a call: `CallFinished`, then whatever follows from it."""
        tool = self._tools.get(call.tool)
        if tool is None or outcome.state == "invalid":
            return [CallFinished(call.id, call.tool, outcome)]
        shown, view = (
            (outcome, None) if call.purpose == "choose" else self.present(tool.name, outcome)
        )
        found = bindings.found_by(tool, replace(shown, data=outcome.data))
        if refusal := bindings.contradiction(tool, found, state):
            return [CallFinished(call.id, call.tool, refusal)]
        resolver = self._resolver(call, state)
        if state.notes:
            with suppress(Halt):
                self._verdict(tool, call, resolver)  # Run only to fill `resolver.picks`.
        if resolver.picks and shown.state != "declined":
            chosen = dumps({name: picked.label for _, name, picked in resolver.picks})
            view = f"Chosen: {chosen}\n{describe(shown) if view is None else view}"
        finished = CallFinished(call.id, call.tool, shown, view)
        return [
            finished,
            *([Bound(found)] if found else []),
            *after_call.follow(tool, call, replace(shown, data=outcome.data), resolver, state, now),
        ]

    def present(self, tool: str, outcome: Outcome) -> tuple[Outcome, str | None]:
        """Return the outcome as the user may see it, and the model's text if that differs."""
        return self._views[tool].present(outcome) if tool in self._views else (outcome, None)

    def _resolver(self, call: Call, state: State) -> InputResolver:
        return InputResolver(self._tools, self._inputs, call, state)


def _parsed(tool: ToolSpec, arguments: Json) -> Parsed:
    return tool.parse(arguments) if tool.parse else Parsed(arguments, arguments, arguments)


def _invalid(message: str, code: ErrorCode = ErrorCode.INPUT_INVALID, **details: object) -> Outcome:
    return Outcome("invalid", failure=Failure(code, message, details))
