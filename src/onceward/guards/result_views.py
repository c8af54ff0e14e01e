"""A tool's result as the user may see it, and as the model reads it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from onceward._base import json_path
from onceward._base.schemas import Schema
from onceward.definition.rules import ModelView
from onceward.definition.specs import ToolSpec
from onceward.ledger.outcome import Outcome, unusable
from onceward.session.model_wording import describe

MAX_CHARS = 50_000
"""The most characters that the model reads of a result, if its tool declares no `response`."""


class ResultView:
    """Applies one tool's `response` rule to its results."""

    def __init__(self, tool: ToolSpec) -> None:
        self._tool = tool
        self._rule = tool.rules.response

    @cached_property
    def _schema(self) -> Schema | None:
        schema = self._rule and self._rule.output_schema
        return Schema(schema) if schema else None

    def present(self, outcome: Outcome) -> tuple[Outcome, str | None]:
        """Return the outcome without private fields, and the model's text if that differs."""
        if outcome.state != "succeeded" or outcome.failure:
            return outcome, None
        if self._rule is None:
            text = describe(outcome)
            return outcome, _cut(text, MAX_CHARS) if len(text) > MAX_CHARS else None
        if self._schema and (problems := self._schema.problems(outcome.data)):
            # Only the places are named: the values might be private.
            places = ", ".join(problem.pointer or "/" for problem in problems[:5])
            return unusable(self._tool, f"it breaks its output_schema at {places}."), None
        shown = replace(outcome, data=json_path.without(outcome.data, self._rule.private_fields))
        view = self._rule.model_view
        text = describe(replace(shown, data=_narrowed(json_path.read(view.path, shown.data), view)))
        text = _cut(text, view.max_chars)
        if self._rule.instructions:
            text += f"\n\nHow to present this: {self._rule.instructions}"
        return shown, text


def _narrowed(value: Any, view: ModelView) -> Any:
    if view.include is not None:
        value = json_path.only(value, [json_path.keys(path) for path in view.include])
    return _shortened(value, view.max_items)


def _shortened(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, limit) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    mark = [f"[cut: {len(value) - limit} more of {len(value)} items]"] if len(value) > limit else []
    return [*(_shortened(item, limit) for item in value[:limit]), *mark]


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[cut: {len(text) - limit:,} more characters]"
