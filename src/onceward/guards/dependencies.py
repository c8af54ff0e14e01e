"""Filling the inputs that a model never sees.

The values come from bindings, navigation, references and dependencies, in that order. The notes for
a tool's call have keys under `notes_of(tool)`. There is a note for each dependency's result, and
one for the result that the user navigated from. The user's choice from either is a further note
under that key.
"""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json, digest, merged
from onceward._base.schemas import Problem, pointer
from onceward._base.suggestions import unknown_name
from onceward.definition.rules import Dependency, Navigation, Selection, Source
from onceward.definition.specs import LEAD, ToolSpec
from onceward.errors import ErrorCode
from onceward.guards import bindings
from onceward.guards.inputs import Inputs
from onceward.guards.selections import Picked, pick, read_chosen
from onceward.guards.twins import telling_values
from onceward.ledger.action import Action
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.events import Call, Noted, Question
from onceward.session.state import State, notes_of
from onceward.turn.ports import Lookup


class Halt(Exception):
    """A call cannot be resolved yet. `verdict` is the lookup, question or refusal that is next."""

    def __init__(self, verdict: Lookup | Question | Outcome) -> None:
        self.verdict = verdict


def origin_note(tool: str) -> str:
    """Return the key of the note that holds the result whose options lead to this tool."""
    return f"{notes_of(tool)}/origin"


def reference_note(name: str) -> str:
    """Return the key of the note that holds a published reference."""
    return f"reference/{digest(name)[:12]}"


@dataclass(slots=True)
class Resolution:
    """One tool's arguments while they are being filled, with the data that went into them."""

    tool: ToolSpec
    arguments: Json
    notes: str
    """The prefix of the keys of this call's notes."""
    results: Json = field(default_factory=dict)
    """For each dependency, the chosen item if there was a choice, or else its whole result."""
    chosen: Any = None
    """The item that was chosen last."""


class InputResolver:
    """Fills one call's hidden inputs from the session's notes, or raises `Halt` at a gap."""

    def __init__(
        self, tools: Mapping[str, ToolSpec], inputs: Mapping[str, Inputs], call: Call, state: State
    ) -> None:
        self._tools = tools
        self._inputs = inputs
        self._call = call
        self._state = state
        self.now = state.turn.started_at
        self.valid_until: int | None = None
        """When the first of the notes that were used expires."""
        self.last_note: str | None = None
        """The key of the note that was used last."""
        self.picks: list[tuple[ToolSpec, str, Picked]] = []
        """Each chosen item, with the tool that listed it and its name in a preview."""

    def fill(self, tool: ToolSpec, arguments: Json, notes: str | None = None) -> Resolution:
        """Fill every input that the tool's guards supply and return the result, or raise `Halt`."""
        resolution = Resolution(tool, arguments, notes or notes_of(tool.name))
        self._bind(resolution)
        origin = self._state.note(f"{resolution.notes}/origin")
        if origin and origin.value["tool"] in self._tools:
            navigation = self._tools[origin.value["tool"]].rules.navigates_to
            if navigation and navigation.tool == tool.name:
                self._navigate(resolution, navigation, origin)
        for at, name in tool.rules.references.consume.items():
            note = self._state.note(reference_note(name))
            if note and json_path.read(at, resolution.arguments) is None:
                self._use_note(note)
                resolution.arguments = json_path.put(
                    resolution.arguments, json_path.keys(at), note.value["value"]
                )
                label = Picked(None, None, note.value["label"])
                self.picks.append((tool, _preview_name({at: ""}, name), label))
        for position, dependency in enumerate(tool.rules.depends_on):
            absent = any(json_path.read(at, resolution.arguments) is None for at in dependency.map)
            if dependency.when == "always" or absent:
                self._depend(resolution, dependency, f"{resolution.notes}/{position}")
        self._bind(resolution)  # Again, so that no other guard can override a binding.
        return resolution

    def looked_up(self, lookup: Lookup) -> Noted:
        """Return the note with a lookup's result, or raise `Halt` so that the lookup is run."""
        if not (note := self._state.note(lookup.note, lookup.action.identity)):
            raise Halt(lookup)
        self._use_note(note)
        return note

    def _bind(self, resolution: Resolution) -> None:
        if refusal := bindings.unbound(resolution.tool, self._tools.values(), self._state):
            raise Halt(refusal)
        for at, name in resolution.tool.rules.bound.items():
            value = bindings.value_of(name, self._tools.values(), self._state)
            resolution.arguments = json_path.put(resolution.arguments, json_path.keys(at), value)

    def choose_only(self, tool: ToolSpec) -> None:
        """Have the user choose from the tool's own last result."""
        if origin := self._state.note(origin_note(tool.name)):
            self._choose_from(origin, {})

    def action(self, resolution: Resolution) -> Action:
        """Return the action for filled arguments, with the values that its tool also needs."""
        tool = resolution.tool
        values = {
            name: self.value(source, resolution, name) for name, source in tool.values.items()
        }
        spelt = self._inputs[tool.name].with_defaults(resolution.arguments)
        identity = digest(tool.name, spelt, telling_values(tool, values))
        return Action(tool, resolution.arguments, values, identity, valid_until=self.valid_until)

    def value(self, source: Source, resolution: Resolution, name: str) -> Any:
        """Return the value that a source gives for the mapping entry `name`."""
        match source.source:
            case "constant":
                return source.value
            # Derived from the call's random id, so the value is unpredictable and yet stays the
            # same each time that the call is examined.
            case "generated":
                return str(uuid.UUID(digest(self._call.id, resolution.notes, name), version=4))
            case "result":  # The saga fills it in, once the earlier step has run.
                return None
            case "attachment":
                return self._attachments(json_path.read(source.path, resolution.arguments))
            case "session":
                return json_path.read(source.path, self._state.context)
            case "selection":
                return read_chosen(source.path, resolution.chosen)
            case "dependency":
                return read_chosen(source.path, resolution.results.get(source.tool))
        return json_path.read(source.path, resolution.arguments)

    def _attachments(self, named: Any) -> Any:
        """Return a reference to the newest attachment of a name, or to that of each in a list."""
        if named is None or isinstance(named, list):
            return named and [self._attachments(name) for name in named]
        attached = *self._state.active_files, *self._state.history_of(LEAD).attachments
        known = {each["name"]: each for each in attached if "sha256" in each}
        if isinstance(named, str) and named in known:
            return {key: known[named][key] for key in ("id", "name", "sha256")}
        advice = "Ask the user to attach the file."
        message = f"{unknown_name('attachment', str(named), known)} {advice}"
        raise Halt(Outcome("invalid", failure=Failure(ErrorCode.INPUT_INVALID, message)))

    def _navigate(self, resolution: Resolution, navigation: Navigation, origin: Noted) -> None:
        named = [json_path.read(at, resolution.arguments) is not None for at in navigation.map]
        if named and all(named):
            return  # The host gave these inputs, so the user need not choose.
        listing = self._choose_from(origin, navigation.map)
        given = self._mapped(navigation.arguments, listing)
        resolution.arguments, resolution.chosen = (
            merged(given, resolution.arguments),
            listing.chosen,
        )
        self._map(resolution, navigation.map, listing.chosen, overwrite=True)

    def _choose_from(self, origin: Noted, fills: Mapping[str, str]) -> Resolution:
        """Return the call whose result was offered as options, with the item chosen from it."""
        self._use_note(origin)
        source = self._tools[origin.value["tool"]]
        listing = Resolution(source, origin.value["arguments"], origin.key)
        if rule := source.rules.selection:
            note = replace(origin, value=origin.value["data"])
            listing.chosen = self._choose(rule, listing, source, note, fills)
        return listing

    def _depend(self, resolution: Resolution, dependency: Dependency, key: str) -> None:
        source = self._tools[dependency.tool]
        inner = self.fill(source, self._mapped(dependency.arguments, resolution), f"{key}+")
        if problems := self._inputs[source.name].problems(inner.arguments):
            raise Halt(self._unmet(resolution, dependency, problems))
        note = self.looked_up(Lookup(self.action(inner), key, dependency.ttl_ms))
        found = note.value
        if rule := dependency.select or source.rules.selection:
            found = resolution.chosen = self._choose(rule, resolution, source, note, dependency.map)
        resolution.results[source.name] = found
        self._map(resolution, dependency.map, found, overwrite=dependency.when == "always")

    def _unmet(
        self, resolution: Resolution, dependency: Dependency, problems: list[Problem]
    ) -> Question | Outcome:
        """Handle a dependency that has invalid inputs.

        If all that it lacks comes from optional inputs of the tool, ask the user for those.
        Otherwise the call fails.
        """
        lacking = {problem.pointer for problem in problems if problem.missing}
        missing = [
            pointer(json_path.keys(source.path))
            for name, source in dependency.arguments.items()
            if pointer([name]) in lacking and source.source == "tool-input"
        ]
        if missing and len(missing) == len(problems):
            return self._inputs[resolution.tool.name].question(missing)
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

    def _mapped(self, mapping: Mapping[str, Source], resolution: Resolution) -> Json:
        values = {name: self.value(source, resolution, name) for name, source in mapping.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _map(
        self, resolution: Resolution, mapping: Mapping[str, str], found: Any, *, overwrite: bool
    ) -> None:
        for at, path in mapping.items():
            if overwrite or json_path.read(at, resolution.arguments) is None:
                keys, value = json_path.keys(at), read_chosen(path, found)
                absent = json_path.omit(resolution.arguments, keys)
                resolution.arguments = (
                    absent if value is None else json_path.put(absent, keys, value)
                )

    def _use_note(self, note: Noted) -> None:
        """Record that the call depends on a note, and so is valid only until the note expires."""
        self.last_note = note.key
        self.valid_until = min(self.valid_until or note.expires_at, note.expires_at)


def _preview_name(fills: Mapping[str, str], otherwise: str) -> str:
    """Return `slot` for a choice that fills `slot_id`, and `slots` for `slot_ids`."""
    name = next((json_path.keys(at)[-1] for at in fills), otherwise)
    return re.sub(r"(?<=.)(?:_id|Id)(s?)$", r"\1", name)
