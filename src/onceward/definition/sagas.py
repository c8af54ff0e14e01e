"""Completing a saga's spec from the specs of its steps, and finding the mistakes in it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn

from onceward._base.json_schema import without_annotations
from onceward._base.json_values import Json
from onceward._base.schemas import Problem, Schema
from onceward._base.suggestions import unknown_name
from onceward.definition.rules import References, Retry, Rules
from onceward.definition.specs import EffectClass, Parsed, StepSpec, ToolSpec

_TIME = {"type": "string", "format": "date-time", "description": "When to do it."}


async def not_sent(_: Json) -> NoReturn:
    """A saga's `run`. The ledger sends its steps instead."""
    raise AssertionError("A saga has no code of its own.")


def linked(tools: Mapping[str, ToolSpec]) -> dict[str, ToolSpec]:
    """Return the tools with each saga given the inputs, guards and effect of its steps.

    A step that declares no effect becomes a side effect. A saga that lacks one of its tools is left
    as it is, for `flaws` to report. Call this again if a step's spec has changed.
    """
    named = {name for tool in tools.values() for name in tool.step_names}
    tools = {
        name: replace(tool, effect=EffectClass.SIDE_EFFECT)
        if tool.effect is EffectClass.UNDECLARED and (name in named or tool.saga)
        else tool
        for name, tool in tools.items()
    }
    return {
        name: _saga(tool.unlinked or tool, tools)
        if tool.saga and tools.keys() >= {*tool.step_names}
        else tool
        for name, tool in tools.items()
    }


def own_arguments(step: ToolSpec, arguments: Json) -> Json:
    """Return those of a saga's arguments that one of its steps takes."""
    inputs = step.input_schema.get("properties", {})
    return {name: value for name, value in arguments.items() if name in inputs}


def _saga(saga: ToolSpec, tools: Mapping[str, ToolSpec]) -> ToolSpec:
    steps = tuple(
        StepSpec(tools[each.tool], tools[each.undo] if each.undo else None, each.optional)
        for each in saga.saga
    )
    parts = [tools[name] for name in dict.fromkeys(saga.step_names)]
    is_destructive = any(each.tool.effect is EffectClass.DESTRUCTIVE for each in steps)
    schema_of = cache(lambda name: Schema(tools[name].input_schema))

    def check(arguments: Json) -> list[Problem]:
        for part in parts:
            own = own_arguments(part, arguments)
            if found := schema_of(part.name).problems(own) or (part.check and part.check(own)):
                return found
        return []

    def admit(token: str | None) -> None:
        for step in (each.tool for each in steps if not each.is_optional):
            if step.admit:
                step.admit(token)

    return replace(
        saga,
        unlinked=saga,
        steps=steps,
        effect=EffectClass.DESTRUCTIVE if is_destructive else saga.effect,
        input_schema=_schema(saga, parts),
        rules=_rules(saga.rules, [each.rules for each in parts]),
        check=check,
        parse=partial(_parsed, parts),
        admit=admit,
        needs_token=any(each.needs_token for each in parts),
        timeout=sum(each.timeout for each in parts),
        target=[[e.tool.fingerprint, e.undo and e.undo.fingerprint, e.is_optional] for e in steps],
    )


def _schema(saga: ToolSpec, parts: list[ToolSpec]) -> Json:
    """Return a schema with every input. The first tool that has an input describes it."""
    merged: Json = {"properties": {}, "$defs": {}, "definitions": {}, "required": []}
    for schema in (each.input_schema for each in (saga, *parts)):
        for key in ("properties", "$defs", "definitions"):
            merged[key] |= {k: v for k, v in schema.get(key, {}).items() if k not in merged[key]}
        merged["required"] += [n for n in schema.get("required", ()) if n not in merged["required"]]
    if saga.run_at and saga.run_at not in merged["properties"]:
        merged["properties"][saga.run_at] = _TIME
        merged["required"].append(saga.run_at)
    used = {key: value for key, value in merged.items() if value or key == "properties"}
    return {"type": "object", **used, "additionalProperties": False}


def _rules(own: Rules, others: list[Rules]) -> Rules:
    """Return a saga's rules with every guard that fills an input of a step."""
    every = [*others, own]
    dependencies = [each for rules in every for each in rules.depends_on]
    consumed = {at: name for rules in every for at, name in rules.references.consume.items()}
    inputs = {
        "depends_on": tuple(d for n, d in enumerate(dependencies) if d not in dependencies[:n]),
        "bound": {at: name for rules in every for at, name in rules.bound.items()},
        "references": References(publish=own.references.publish, consume=consumed),
    }
    return own.model_copy(update=inputs)


def _parsed(parts: list[ToolSpec], arguments: Json) -> Parsed:
    """Apply each step's defaults and validators. A generated default is shared by later steps."""
    frozen, shown, meant = dict(arguments), dict(arguments), dict(arguments)
    for part in parts:
        if part.parse:
            own = part.parse(own_arguments(part, frozen))
            generated = frozen.keys() - meant.keys()
            frozen, shown = frozen | own.frozen, shown | own.shown
            meant |= {name: value for name, value in own.meant.items() if name not in generated}
    return Parsed(frozen, shown, meant)


def flaws(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> Iterator[tuple[tuple[Any, ...], str]]:
    """Yield the place and a message for each mistake in a saga."""
    if not tool.saga:
        return
    unusable = {
        "retry or idempotent": tool.retry != Retry(),
        "pending": tool.pending,
        "reconcile": tool.can_reconcile,
    }
    for option in (option for option, is_used in unusable.items() if is_used):
        yield ("behavior",), f"A saga sends nothing itself. Put {option} on its steps."
    if need := _needs_a_result(tool):
        yield ("behavior",), f"A saga cannot {need}."
    for position, step in enumerate(tool.saga):
        here, earlier = ("steps", position), tool.saga[:position]
        if step.tool in [each.tool for each in earlier]:
            yield here, f"{step.tool} is a step twice. Give the second use a tool of its own."
        if step.optional and (step.undo or not earlier):
            yield here, "An optional step is never undone, and cannot come first."
        if not step.optional and earlier and earlier[-1].optional:
            yield here, "Optional steps come last."
        known = [each.tool for each in earlier]
        for message in _step_flaws(step.tool, known, tools):
            yield here, message
        for message in _step_flaws(step.undo, [*known, step.tool], tools) if step.undo else ():
            yield (*here, "undo"), message
        if (undo := tools.get(step.undo or "")) and undo.prepare:
            yield (*here, "undo"), f"An undo gets what its step prepared, so {undo.name} cannot."
    parts = [tools[name] for name in tool.step_names if name in tools]
    yield from ((("steps",), message) for message in _clashes(parts))


def _step_flaws(name: str, earlier: list[str], tools: Mapping[str, ToolSpec]) -> Iterator[str]:
    if not (step := tools.get(name)):
        yield unknown_name("tool", name, tools)
        return
    if step.is_read_only:
        yield f"{name} is read-only. A step is an action, and can look things up in its guards."
    if step.saga:
        yield f"{name} is a saga itself. List its steps here instead."
    if step.run_at:
        yield f"{name} has run_at, and a step cannot. Schedule the whole saga instead."
    if need := _needs_a_result(step):
        yield f"A step cannot {need}, as {name} does."
    for source in step.values.values():
        if source.source == "result" and source.tool not in earlier:
            yield f"{name} reads a result. {unknown_name('earlier step', source.tool, earlier)}"


def _needs_a_result(tool: ToolSpec) -> str | None:
    """Name a guard that passes a result to the conversation, which may have ended by then."""
    rules = tool.rules
    needs = {"hand off": tool.handoff, "bind": rules.binds, "offer options": rules.selection}
    return next((what for what, is_used in needs.items() if is_used), None)


def _clashes(parts: list[ToolSpec]) -> Iterator[str]:
    """Yield a message for each input or type that two of a saga's tools mean differently."""
    first: dict[tuple[str, str], tuple[str, Any]] = {}
    for part in parts:
        for (kind, name), meaning in _meanings(part):
            other, known = first.setdefault((kind, name), (part.name, meaning))
            if known != meaning:
                yield f"{other} and {part.name} differ in the {kind} of {name}. Rename one."


def _meanings(tool: ToolSpec) -> Iterator[tuple[tuple[str, str], Any]]:
    schema, rules = tool.input_schema, tool.rules
    for name, field in schema.get("properties", {}).items():
        if isinstance(field, dict) and isinstance(kind := field.get("type"), str):
            yield ("type", name), "number" if kind == "integer" else kind
        if isinstance(field, dict) and "default" in field:
            yield ("default", name), field["default"]
    for name, shape in (schema.get("$defs", {}) | schema.get("definitions", {})).items():
        yield ("definition", name), without_annotations(shape)
    filled = [*rules.bound.items(), *rules.references.consume.items()]
    for at, guard in [*filled, *((at, each) for each in rules.depends_on for at in each.map)]:
        yield ("guard", at), guard
