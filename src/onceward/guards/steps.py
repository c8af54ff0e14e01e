"""Planning each step and undo of a saga, so that one approval freezes them all."""

from dataclasses import replace

from onceward._base.json_values import Json
from onceward.definition.sagas import own_arguments
from onceward.definition.specs import ToolSpec
from onceward.guards import prepare, twins
from onceward.guards.dependencies import InputResolver, Resolution
from onceward.ledger.action import Action

_FROZEN = ("values", "twin_key", "preview", "shown", "prepared")


def with_steps(saga: Action, frozen: Json, whole: Resolution, resolver: InputResolver) -> Action:
    """Return a saga's action with its steps, their previews and their need for a review.

    `frozen` holds the saga's arguments with the defaults that its steps have generated.

    Raises:
        Halt: If a hook of one of the steps has yet to run.
    """
    planned: list[Json] = []
    is_reviewed, previews = saga.is_reviewed, {}
    for step in saga.tool.steps:
        action = prepare.completed(_action(step.tool, saga, whole, resolver), resolver)
        is_reviewed |= action.is_reviewed
        if step.tool.prepare or step.tool.confirmation.preview:
            previews[step.tool.name] = action.preview
        undo = step.undo and replace(
            _action(step.undo, saga, whole, resolver), prepared=action.prepared
        )
        planned.append({"step": _frozen(action, frozen), "undo": undo and _frozen(undo, frozen)})
    preview = dict(saga.preview)
    for tool, facts in previews.items():
        for label, value in facts.items():
            preview[label if preview.get(label, value) == value else f"{label} ({tool})"] = value
    return replace(
        saga,
        steps=planned,
        preview=preview,
        is_reviewed=is_reviewed,
        valid_until=resolver.valid_until,
    )


def _action(tool: ToolSpec, saga: Action, whole: Resolution, resolver: InputResolver) -> Action:
    arguments, shown = own_arguments(tool, saga.arguments), own_arguments(tool, saga.shown)
    own = replace(whole, tool=tool, arguments=arguments, notes=f"{whole.notes}/{tool.name}")
    action = resolver.action(own)
    meant = tool.parse(arguments).meant if tool.parse else arguments
    declared = tool.confirmation.preview.items()
    return replace(
        action,
        shown=shown,
        preview={name: resolver.value(source, own, name) for name, source in declared} or shown,
        prepared=saga.prepared,
        twin_key=twins.twin_key(tool, meant, action.values),
    )


def _frozen(action: Action, frozen: Json) -> Json:
    fields = {name: getattr(action, name) for name in _FROZEN}
    return fields | {"arguments": own_arguments(action.tool, frozen)}
