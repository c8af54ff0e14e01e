"""Compares what happened in a scenario's step with what was expected."""

from collections.abc import Iterator
from difflib import ndiff
from typing import Any

import orjson

from onceward._base.json_values import Json
from onceward.result_text import words_of
from onceward.results import Result
from onceward.scenarios.shape import Expectation


def differences(
    expected: Expectation, result: Result, calls: list[Json], memory: Json, steps: Json
) -> Iterator[str]:
    """Yield a message for each way in which a step's outcome differs from `expected`.

    `calls` are the tools that ran, each as `{name: arguments}`. `memory` holds the current record
    of each store that `expected` names, and `steps` the state of each step of the result's sagas.
    """
    if result.error and not expected.error and expected.status != "error":
        yield f"It failed with {result.error.code}: {result.error.message}"
    actual = {
        "status": result.status,
        "error": result.error and result.error.code,
        "data": result.data,
        "preview": result.confirmation and result.confirmation.preview,
        "options": result.selection and [option.label for option in result.selection.options],
        "effects": steps | {effect.tool: effect.state for effect in result.effects},
        "memory": memory,
    }
    yield from differing_values(expected, actual)
    written = expected.model_dump(mode="json", exclude_unset=True)
    if expected.tools is not None and not _were_called(written["tools"], calls):
        yield _diff("tools", written["tools"], calls)
    text = words_of(result)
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


def differing_values(expected: Expectation, actual: Json) -> Iterator[str]:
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
    return all(
        any(
            wanted in call if isinstance(wanted, str) else _narrowed(call, wanted) == wanted
            for call in left
        )
        for wanted in expected
    )


def _diff(name: str, expected: Any, actual: Any) -> str:
    wanted, found = (
        orjson.dumps(each, option=orjson.OPT_INDENT_2).decode().splitlines()
        for each in (expected, actual)
    )
    lines = (line for line in ndiff(wanted, found) if not line.startswith("?"))
    return "\n".join([f"{name} (- expected, + actual):", *lines])
