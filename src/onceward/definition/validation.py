"""Finding the mistakes in a set of tools before any of them runs."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial, reduce
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from onceward._base import json_path
from onceward._base.json_schema import Shapes, resolved
from onceward._base.json_values import Json
from onceward._base.schemas import Schema
from onceward._base.suggestions import unknown_name
from onceward.definition import sagas
from onceward.definition.business_rules import disagreements
from onceward.definition.rules import SIGNED_IN_USER, Source
from onceward.definition.specs import EffectClass, ToolSpec

Place = tuple[str | int, ...]
"""The path of keys to a setting, within a tool's entry in `config.yml`."""
_Found = Iterator[tuple[Place, str]]
_Check = Callable[[ToolSpec, Mapping[str, ToolSpec]], _Found]
_OF_AN_EFFECT = ("$.ref", "$.idempotencyKey", "$.id", "$.key", "$.userId")


class Flaw(NamedTuple):
    """A mistake in a tool's definition, and where it is."""

    tool: str
    place: Place
    message: str

    def __str__(self) -> str:
        return f"Tool {self.tool}, {'.'.join(map(str, self.place))}: {self.message}"


def flaws(
    tools: Mapping[str, ToolSpec], unread: Collection[str] = (), host_bindings: Collection[str] = ()
) -> list[Flaw]:
    """Return all the mistakes in these tools.

    `unread` names tools that could not be built because of their own mistakes. Checks that involve
    those are skipped, so that one mistake is not reported as several. `host_bindings` names the
    bindings that need no tool to set them.
    """
    found = [Flaw(t.name, *flaw) for t in tools.values() for flaw in _schemas(t)]
    broken = {*unread, *(flaw.tool for flaw in found)}
    tools = {name: tool for name, tool in tools.items() if name not in broken}
    bindings: _Check = partial(_bindings, given=host_bindings)
    for tool in tools.values():
        navigation = tool.rules.navigates_to
        checks: list[_Check] = [_behaviour]
        reconciler = [tool.reconcile_by.tool] if tool.reconcile_by else []
        if not broken.isdisjoint([*tool.step_names, *reconciler, *(r.tool for r in tool.require)]):
            continue
        checks += [_business_rules, _finishing_later, _schedule, sagas.flaws]
        if broken.isdisjoint([*_needed(tool), *([navigation.tool] if navigation else [])]):
            checks += [_dependencies, _navigation, *([] if broken else [_references, bindings])]
        found += [Flaw(tool.name, *flaw) for check in checks for flaw in check(tool, tools)]
    graph = {name: [d.tool for d in tool.rules.depends_on] for name, tool in tools.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        found.append(Flaw(cycle[0], ("depends_on",), f"These form a cycle: {' -> '.join(cycle)}."))
    return found


def _schemas(tool: ToolSpec) -> _Found:
    output = tool.rules.response and tool.rules.response.output_schema
    places = {("tool", "input_schema"): tool.input_schema, ("response", "output_schema"): output}
    for place, schema in places.items():
        try:
            Schema(schema or {})
        except ValueError as error:
            yield place, f"This is {error}."
    if tool.input_schema.get("type", "object") != "object":
        yield ("tool", "input_schema"), "A tool's input must have the type object."


def _behaviour(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    required = ("behavior", "confirmation", "required")
    if tool.effect is EffectClass.DESTRUCTIVE and not tool.needs_confirmation:
        yield required, "A destructive tool is always confirmed."
    if tool.is_read_only and tool.needs_confirmation:
        yield required, "A read-only tool is never confirmed. Declare it a side-effect."
    if tool.effect is EffectClass.UNDECLARED and tool.retry.idempotent:
        yield ("behavior", "effect"), "An idempotent tool must declare its effect."
    if tool.retry.attempts > 1 and not (tool.is_read_only or tool.retry.idempotent):
        yield ("request", "retry"), "Only a read-only or idempotent tool can be retried."
    if (tool.review or tool.prepare) and not tool.is_declared_effect:
        yield ("behavior", "effect"), "Only a declared effect can have review or prepare."
    if tool.review and tool.handoff:
        yield ("behavior", "handoff"), "A tool that waits for review cannot hand off."
    when = tool.review and tool.review.when
    if when and not tool.prepare and (problem := unknown_input(when.path, tool)):
        yield ("behavior", "review", "when", "path"), problem
    if tool.recovery and (name := tool.recovery.refresh_dependency) not in _needed(tool):
        place = ("behavior", "recovery", "refresh_dependency")
        yield place, unknown_name("dependency", name, _needed(tool))
    yield from _sources(("behavior", "confirmation", "preview"), tool.confirmation.preview, tool)
    yield from _sources(("request", "map"), tool.values, tool)


def _business_rules(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    if (tool.checks or tool.require or tool.limits) and not tool.is_declared_effect:
        yield ("behavior", "effect"), "Only a declared effect can have checks or limits."
    for position, limit in enumerate(tool.limits):
        if limit.of and not tool.prepare and (problem := unknown_input(limit.of, tool)):
            yield ("behavior", "limits", position, "of"), problem
    every = ((each.name, limit) for each in tools.values() for limit in each.limits)
    for name, problem in disagreements(every) if tool.limits else ():
        if name == tool.name:
            yield ("behavior", "limits"), problem
    for position, rule in enumerate(tool.require):
        here = ("behavior", "require", position)
        if not (reader := tools.get(rule.tool)):
            yield (*here, "tool"), unknown_name("tool", rule.tool, tools)
            continue
        if not reader.is_read_only:
            yield (*here, "tool"), f"It must be read-only, and {reader.name} is not."
        if reader.needs_token and tool.run_at:
            yield (*here, "tool"), f"{reader.name} needs the user's token, which cannot wait."
        yield from _inputs((*here, "arguments"), rule.arguments or (), reader)
        yield from _sources((*here, "arguments"), rule.arguments or {}, tool)
        given = (
            tool.input_schema.get("properties", {}) if rule.arguments is None else rule.arguments
        )
        yield from _lacking(here, reader, given, reader.rules.filled_inputs)


def _lacking(place: Place, tool: ToolSpec, given: Iterable[str], filled: Iterable[str]) -> _Found:
    """Check that each required input is `given` by name, or is among the paths in `filled`."""
    known = {*given, *(json_path.keys(at)[0] for at in filled)}
    if lacking := [name for name in tool.input_schema.get("required", ()) if name not in known]:
        yield place, f"{tool.name} requires {', '.join(lacking)}. Give that under arguments."


def _finishing_later(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    if (tool.pending or tool.can_reconcile or tool.run_at) and not tool.is_declared_effect:
        yield (
            ("behavior", "effect"),
            "Only a declared effect can have pending, reconcile or run_at.",
        )
    if (tool.pending or tool.run_at) and (tool.handoff or tool.rules.binds or tool.rules.selection):
        yield ("behavior",), "A tool that finishes later cannot hand off, bind or offer options."
    is_step = any(tool.name in each.step_names for each in tools.values())
    if tool.values_from({}) and not (tool.internal and is_step):
        yield ("request", "map"), "Only an internal tool that is a saga's step can read a result."
    if not (rule := tool.reconcile_by):
        return
    here = ("behavior", "reconcile")
    if not (reader := tools.get(rule.tool)):
        yield (*here, "tool"), unknown_name("tool", rule.tool, tools)
        return
    if not reader.is_read_only:
        yield (*here, "tool"), f"It must be read-only, and {reader.name} is not."
    yield from _inputs((*here, "arguments"), rule.arguments, reader)
    for name, source in rule.arguments.items():
        if source.source not in ("effect", "tool-input", "session", "constant"):
            yield (*here, "arguments", name), "Use effect, tool-input, session or constant here."
        elif source.source == "tool-input" and (problem := unknown_input(source.path, tool)):
            yield (*here, "arguments", name), problem
        elif source.source == "effect" and source.path not in _OF_AN_EFFECT:
            yield (*here, "arguments", name), unknown_name("path", source.path, _OF_AN_EFFECT)


def _schedule(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    if not tool.run_at:
        return
    if problem := unknown_input(json_path.of(tool.run_at), tool):
        yield ("behavior", "run_at"), problem
    if tool.needs_token:
        reason = "since the token would have expired by then"
        yield ("behavior", "run_at"), f"A tool that needs the user's token cannot wait, {reason}."


def _dependencies(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    for position, dependency in enumerate(tool.rules.depends_on):
        here = ("depends_on", position)
        yield from _inputs((*here, "map"), dependency.map, tool)
        yield from _sources((*here, "arguments"), dependency.arguments, tool, position)
        if dependency.when == "missing" and not dependency.map:
            yield (*here, "when"), "`when: missing` needs a `map`, to say which inputs to check."
        if not (source := tools.get(dependency.tool)):
            yield (*here, "tool"), unknown_name("tool", dependency.tool, tools)
            continue
        if not source.is_read_only:
            yield (*here, "tool"), f"A dependency must be read-only, and {source.name} is not."
        if source.rules.binds or source.handoff:
            yield (*here, "tool"), f"A dependency cannot bind or hand off, as {source.name} does."
        yield from _inputs((*here, "arguments"), dependency.arguments, source)
        filled = *source.rules.references.consume, *source.rules.filled_inputs
        yield from _lacking(here, source, dependency.arguments, filled)
        if (selection := dependency.select or source.rules.selection) and selection.many:
            for at in (at for at in dependency.map if not _accepts(tool, at, "array")):
                yield (*here, "map", at), f"The user can choose several, so {at} must be a list."
        if dependency.select and (match := dependency.select.match):
            yield from _inputs((*here, "select", "match"), [match.input_path], tool)


def _navigation(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    if not (navigation := tool.rules.navigates_to):
        return
    if not tool.rules.selection:
        yield ("navigates_to",), "This needs a selection, to say what the options are."
    yield from _sources(("navigates_to", "arguments"), navigation.arguments, tool)
    if target := tools.get(navigation.tool):
        yield from _inputs(("navigates_to", "map"), navigation.map, target)
        yield from _inputs(("navigates_to", "arguments"), navigation.arguments, target)
    else:
        yield ("navigates_to", "tool"), unknown_name("tool", navigation.tool, tools)


def _references(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> _Found:
    rule = tool.rules.references
    yield from _inputs(("references", "consume"), rule.consume, tool)
    for at, name in rule.consume.items():
        published = [p.name for each in tools.values() if (p := each.rules.references.publish)]
        if name not in published:
            yield ("references", "consume", at), unknown_name("reference", name, published)
    if rule.publish and not tool.rules.selection:
        uses = (d for each in tools.values() for d in each.rules.depends_on if d.tool == tool.name)
        if not any(dependency.select for dependency in uses):
            yield ("references", "publish"), "This needs a selection, to have a chosen item."


def _bindings(tool: ToolSpec, tools: Mapping[str, ToolSpec], given: Collection[str]) -> _Found:
    yield from _inputs(("bound",), tool.rules.bound, tool)
    known = [name for each in tools.values() for name in each.rules.binds]
    for at, name in tool.rules.bound.items():
        if name == SIGNED_IN_USER and name not in known:
            if not _accepts(tool, at, "string"):
                yield ("bound", at), f"The signed-in user's id is text, so {at} must be a string."
        elif name not in (*known, *given):
            yield ("bound", at), unknown_name("binding", name, {*known, *given, SIGNED_IN_USER})


def _accepts(tool: ToolSpec, path: str, json_type: str) -> bool:
    """Return whether an input can have this JSON type. One that states no type can have any."""
    types = reduce(Shapes.field, json_path.keys(path), Shapes(tool.input_schema)).types()
    return not types or json_type in types


def _sources(
    place: Place, mapping: Mapping[str, Source], tool: ToolSpec, before: int | None = None
) -> _Found:
    """Check a mapping's sources. If `before` is given, only that many dependencies have run."""
    for name, source in mapping.items():
        if source.source == "tool-input" and (problem := unknown_input(source.path, tool)):
            yield (*place, name), problem
        if source.source == "dependency" and source.tool not in (known := _needed(tool)[:before]):
            yield (*place, name), unknown_name("dependency", source.tool, known)
        is_for_requests = source.source in ("result", "attachment")
        if source.source == "effect" or (is_for_requests and place[0] != "request"):
            yield (*place, name), f"The source {source.source} has no value here."


def _inputs(place: Place, named: Iterable[str], tool: ToolSpec) -> _Found:
    for path in named:
        if problem := unknown_input(path, tool):
            yield (*place, path), problem


def unknown_input(path: str, tool: ToolSpec) -> str | None:
    """Return a message if a path names an input that the tool does not have, or else None."""
    try:
        keys = json_path.keys(path)
    except ValueError:  # The path is the whole input or a query, and not one field.
        return None
    schema: Json = resolved(tool.input_schema, tool.input_schema)
    for key in keys:
        if "properties" not in schema or schema.get("additionalProperties"):
            return None
        if key not in schema["properties"]:
            return unknown_name(f"input of {tool.name}", key, schema["properties"])
        schema = resolved(tool.input_schema, schema["properties"][key])
    return None


def _needed(tool: ToolSpec) -> list[str]:
    return [dependency.tool for dependency in tool.rules.depends_on]
