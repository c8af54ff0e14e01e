"""Filling the inputs that a model never sees: by bindings, navigation, references, dependencies.

The notes of a tool's call lie under `call/TOOL`: each dependency's result, the result that it was
navigated to from, and under each of those the user's choice.
"""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json, digest, merged
from onceward._base.schemas import Problem, pointer
from onceward.definition.rules import Dependency, Navigation, Selection, Source
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.guards import bindings
from onceward.guards.inputs import Inputs
from onceward.guards.selections import Picked, pick, read_chosen
from onceward.guards.twins import telling_values
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.events import Call, Noted, Question
from onceward.session.state import State, notes_of
from onceward.turn.ports import Action, Lookup


class Halt(Exception):
    """Filling cannot go on until this has happened."""

    def __init__(self, verdict: Lookup | Question | Outcome) -> None:
        self.verdict = verdict


def origin_note(tool: str) -> str:
    return f"{notes_of(tool)}/origin"


def reference_note(name: str) -> str:
    return f"reference/{digest(name)[:12]}"


@dataclass(slots=True)
class Resolution:
    """One tool's arguments as they are filled, with the data that went into them."""

    tool: ToolSpec
    arguments: Json
    notes: str
    results: Json = field(default_factory=dict)
    """By dependency: the chosen item if there was a choice, else the whole result."""
    chosen: Any = None


class InputResolver:
    """Works out one call as far as the state allows."""

    def __init__(
        self, tools: Mapping[str, ToolSpec], inputs: Mapping[str, Inputs], call: Call, state: State
    ) -> None:
        self._tools = tools
        self._inputs = inputs
        self._call = call
        self._state = state
        self.valid_until: int | None = None
        self.last_note: str | None = None
        self.picks: list[tuple[ToolSpec, str, Picked]] = []
        """Each chosen item, with the tool that listed it and the name that a preview gives it."""

    def fill(self, tool: ToolSpec, arguments: Json, notes: str | None = None) -> Resolution:
        filling = Resolution(tool, arguments, notes or notes_of(tool.name))
        self._bind(filling)
        origin = self._state.note(f"{filling.notes}/origin")
        if origin and origin.value["tool"] in self._tools:
            navigation = self._tools[origin.value["tool"]].rules.navigates_to
            if navigation and navigation.tool == tool.name:
                self._navigate(filling, navigation, origin)
        for at, name in tool.rules.references.consume.items():
            note = self._state.note(reference_note(name))
            if note and json_path.read(at, filling.arguments) is None:
                self._rests_on(note)
                filling.arguments = json_path.put(
                    filling.arguments, json_path.keys(at), note.value["value"]
                )
                label = Picked(None, None, note.value["label"])
                self.picks.append((tool, _preview_name({at: ""}, name), label))
        for position, dependency in enumerate(tool.rules.depends_on):
            absent = any(json_path.read(at, filling.arguments) is None for at in dependency.map)
            if dependency.when == "always" or absent:
                self._depend(filling, dependency, f"{filling.notes}/{position}")
        self._bind(filling)  # again, so that no other guard has the last word
        return filling

    def looked_up(self, lookup: Lookup) -> Noted:
        if not (note := self._state.note(lookup.note, lookup.action.identity)):
            raise Halt(lookup)
        self._rests_on(note)
        return note

    def _bind(self, filling: Resolution) -> None:
        if refusal := bindings.unbound(filling.tool, self._tools.values(), self._state):
            raise Halt(refusal)
        for at, name in filling.tool.rules.bound.items():
            value = bindings.value_of(name, self._tools.values(), self._state)
            filling.arguments = json_path.put(filling.arguments, json_path.keys(at), value)

    def choose_only(self, tool: ToolSpec) -> None:
        """Have the user choose from the tool's own last result."""
        if origin := self._state.note(origin_note(tool.name)):
            self._choose_from(origin, {})

    def action(self, filling: Resolution) -> Action:
        tool = filling.tool
        values = {name: self.value(source, filling, name) for name, source in tool.values.items()}
        spelt = self._inputs[tool.name].with_defaults(filling.arguments)
        identity = digest(tool.name, spelt, telling_values(tool, values))
        return Action(tool, filling.arguments, values, identity, valid_until=self.valid_until)

    def value(self, source: Source, filling: Resolution, name: str) -> Any:
        match source.source:
            case "constant":
                return source.value
            case "generated":  # the call's id is random, so this is too, and is the same each time
                return str(uuid.UUID(digest(self._call.id, filling.notes, name), version=4))
            case "session":
                return json_path.read(source.path, self._state.context)
            case "selection":
                return read_chosen(source.path, filling.chosen)
            case "dependency":
                return read_chosen(source.path, filling.results.get(source.tool))
        return json_path.read(source.path, filling.arguments)

    def _navigate(self, filling: Resolution, navigation: Navigation, origin: Noted) -> None:
        named = [json_path.read(at, filling.arguments) is not None for at in navigation.map]
        if named and all(named):
            return  # the host has named the item itself
        listing = self._choose_from(origin, navigation.map)
        given = self._mapped(navigation.arguments, listing)
        filling.arguments, filling.chosen = merged(given, filling.arguments), listing.chosen
        self._map(filling, navigation.map, listing.chosen, overwrite=True)

    def _choose_from(self, origin: Noted, fills: Mapping[str, str]) -> Resolution:
        """The call whose result was offered as options, with the item chosen from it."""
        self._rests_on(origin)
        source = self._tools[origin.value["tool"]]
        listing = Resolution(source, origin.value["arguments"], origin.key)
        if rule := source.rules.selection:
            note = replace(origin, value=origin.value["data"])
            listing.chosen = self._choose(rule, listing, source, note, fills)
        return listing

    def _depend(self, filling: Resolution, dependency: Dependency, key: str) -> None:
        source = self._tools[dependency.tool]
        inner = self.fill(source, self._mapped(dependency.arguments, filling), f"{key}+")
        if problems := self._inputs[source.name].problems(inner.arguments):
            raise Halt(self._unmet(filling, dependency, problems))
        note = self.looked_up(Lookup(self.action(inner), key, dependency.ttl_ms))
        found = note.value
        if rule := dependency.select or source.rules.selection:
            found = filling.chosen = self._choose(rule, filling, source, note, dependency.map)
        filling.results[source.name] = found
        self._map(filling, dependency.map, found, overwrite=dependency.when == "always")

    def _unmet(
        self, filling: Resolution, dependency: Dependency, problems: list[Problem]
    ) -> Question | Outcome:
        """A dependency lacks an input. If that comes from an optional one, ask the user for it."""
        lacking = {problem.pointer for problem in problems if problem.missing}
        missing = [
            pointer(json_path.keys(source.path))
            for name, source in dependency.arguments.items()
            if pointer([name]) in lacking and source.source == "tool-input"
        ]
        if missing and len(missing) == len(problems):
            return self._inputs[filling.tool.name].question(missing)
        message = f"{dependency.tool} cannot be called: {'; '.join(map(str, problems))}"
        return Outcome("failed", failure=Failure(ErrorCode.DEPENDENCY_FAILED, message))

    def _choose(
        self,
        rule: Selection,
        asker: Resolution,
        source: ToolSpec,
        note: Noted,
        fills: Mapping[str, str],
    ) -> Any:
        recovery = asker.tool.recovery
        was_gone = recovery and recovery.refresh_dependency == source.name
        insist = bool(was_gone) and self._call.purpose == "choose again"
        verdict = pick(rule, source, note, asker.arguments, self._state, insist=insist)
        if isinstance(verdict, Question):
            raise Halt(replace(verdict, expires_at=self.valid_until))
        if isinstance(verdict, Outcome):
            raise Halt(verdict)
        self.picks.append((source, _preview_name(fills, source.name), verdict))
        return verdict.item

    def _mapped(self, mapping: Mapping[str, Source], filling: Resolution) -> Json:
        values = {name: self.value(source, filling, name) for name, source in mapping.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _map(
        self, filling: Resolution, mapping: Mapping[str, str], found: Any, *, overwrite: bool
    ) -> None:
        for at, path in mapping.items():
            if overwrite or json_path.read(at, filling.arguments) is None:
                keys, value = json_path.keys(at), read_chosen(path, found)
                absent = json_path.omit(filling.arguments, keys)
                filling.arguments = absent if value is None else json_path.put(absent, keys, value)

    def _rests_on(self, note: Noted) -> None:
        self.last_note = note.key
        self.valid_until = min(self.valid_until or note.expires_at, note.expires_at)


def _preview_name(fills: Mapping[str, str], otherwise: str) -> str:
    """Return `slot` for a choice that fills `slot_id`, and `slots` for `slot_ids`."""
    name = next((json_path.keys(at)[-1] for at in fills), otherwise)
    return re.sub(r"(?<=.)(?:_id|Id)(s?)$", r"\1", name)
