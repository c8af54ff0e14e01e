"""Compares what happened in a scenario's step with what was expected."""

from collections.abc import Iterator
from difflib import ndiff
from typing import Any, NamedTuple

import orjson

from onceward._base.json_values import Json, dumps
from onceward.results import Result
from onceward.scenarios.shape import Expectation


class Reply(NamedTuple):
    """What the app did and said in answer to one step."""

    result: Result
    """The last result."""
    text: str
    calls: list[Json]
    """The tools that ran, each as `{name: arguments}`."""


class EndState(NamedTuple):
    """How the session stands after a step."""

    effects: Json
    """The state of each tool's effect."""
    actions: list[Json]
    """The actions that were approved and have not failed, each as `{name: arguments}`."""
    memory: Json
    """The record in each store that the step names."""


def reply_differences(expected: Expectation, reply: Reply) -> Iterator[str]:
    """Yield a message for each way in which a reply differs from `expected`."""
    result, text, calls = reply
    actual = {
        "status": result.status,
        "error": result.error and result.error.code,
        "data": result.data,
        "preview": result.confirmation and result.confirmation.preview,
        "options": result.selection and [option.label for option in result.selection.options],
    }
    yield from _differing_values(expected, actual)
    written = expected.model_dump(mode="json", exclude_unset=True)
    if expected.tools is not None and not _were_called(written["tools"], calls):
        yield _diff("tools", written["tools"], calls)
    yield from (
        f"text lacks {part!r}:\n{text}"
        for part in expected.text
        if part.casefold() not in text.casefold()
    )
    yield from (
        f"text has {part!r}:\n{text}"
        for part in expected.not_text
        if part.casefold() in text.casefold()
    )
    if failure := result.meta.model_error:
        yield f"The model failed with {failure.code}: {failure.message}"


def state_differences(expected: Expectation, state: EndState) -> Iterator[str]:
    """Yield a message for each way in which a session differs from `expected`."""
    yield from _differing_values(expected, {"effects": state.effects, "memory": state.memory})
    missing, wrong = unmatched_actions(expected, state.actions)
    yield from (f"This action did not happen: {dumps(each)}" for each in missing)
    yield from (f"This action should not have happened: {dumps(each)}" for each in wrong)


def unmatched_actions(expected: Expectation, actions: list[Json]) -> tuple[list[Any], list[Json]]:
    """Pair off as many expected actions as possible with real ones, and return the rest of each."""
    if expected.actions is None:
        return [], []
    wanted, partner_of = expected.actions, dict[int, int]()

    def pair(position: int, tried: set[int]) -> bool:
        """Find an action for an expected one, which may send another to look for a new partner."""
        for each, action in enumerate(actions):
            if each not in tried and _is_call(wanted[position], action):
                tried.add(each)
                if each not in partner_of or pair(partner_of[each], tried):
                    partner_of[each] = position
                    return True
        return False

    missing = [each for position, each in enumerate(wanted) if not pair(position, set())]
    return missing, [action for each, action in enumerate(actions) if each not in partner_of]


def _differing_values(expected: Expectation, actual: Json) -> Iterator[str]:
    """Yield a message for each value in `actual` that `expected` writes differently."""
    written = expected.model_dump(mode="json", exclude_unset=True)
    for name in (name for name in actual if name in written):
        if (shown := _narrowed(actual[name], written[name])) != written[name]:
            yield _diff(name, written[name], shown)


def _narrowed(actual: Any, expected: Any) -> Any:
    """Return `actual` without the keys that `expected` does not mention.

    If `expected` is an empty object, all keys are kept, so that only an empty object matches.
    """
    if isinstance(actual, dict) and isinstance(expected, dict) and expected:
        return {key: _narrowed(actual[key], expected[key]) for key in expected if key in actual}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(_narrowed, actual, expected))
    return actual


def _were_called(expected: list[Any], calls: list[Json]) -> bool:
    """Return whether the expected calls were made in order, allowing other calls between them.

    An empty list expects that no tool was called.
    """
    left = iter(calls)
    if not expected:
        return not calls
    return all(any(_is_call(wanted, call) for call in left) for wanted in expected)


def _is_call(wanted: Any, call: Json) -> bool:
    return wanted in call if isinstance(wanted, str) else _narrowed(call, wanted) == wanted


def _diff(name: str, expected: Any, actual: Any) -> str:
    wanted, found = (
        orjson.dumps(each, option=orjson.OPT_INDENT_2).decode().splitlines()
        for each in (expected, actual)
    )
    lines = (line for line in ndiff(wanted, found) if not line.startswith("?"))
    return "\n".join([f"{name} (- expected, + actual):", *lines])
