"""Renders a result as plain text, for clients that can show nothing else."""

from collections.abc import Iterator

from onceward._base.json_values import Json, as_text
from onceward.results import Confirmation, Result

APPROVAL = "Do you approve"
"""How the question begins that asks for an approval."""


def words_of(result: Result, streamed: str = "") -> str:
    """Return all that the user must be told: the message, any question, and the effects' states.

    `streamed` is text that the user has already seen. If the result's text starts with `streamed`,
    only the rest is returned. Otherwise the whole text is returned, after a blank line.
    """
    said = result.error.message if result.error else result.message or as_text(result.data)
    lines = [said]
    if result.selection:
        lines += [f"{n}. {each.label}" for n, each in enumerate(result.selection.options, 1)]
    if result.confirmation:
        if APPROVAL not in said:  # the user has talked of something else since it was asked
            lines.append("This still waits for your approval:")
        lines += approval_lines(result.confirmation, said)
    in_notices = {notice.effect_id for notice in result.notices}
    effects = [e for e in result.effects if e.state != "proposed" and e.id not in in_notices]
    is_evident = [(effect.tool, effect.state) for effect in effects] == [(result.tool, "succeeded")]
    if result.status != "completed" or not is_evident:
        lines += [f"[{effect.tool} ({effect.id}) is {effect.state}]" for effect in effects]
    text = "\n".join(filter(None, lines))
    return f"\n\n{text}" if (rest := rest_of(text, streamed)) is None else rest


def rest_of(text: str, streamed: str) -> str | None:
    """Return what follows `streamed` in `text`, or None if `text` begins with other words."""
    for start in (streamed, streamed.strip()):
        if text.startswith(start):
            return text.removeprefix(start)
    return None


def approval_lines(asked: Confirmation, said: str) -> Iterator[str]:
    """Yield the lines that a user must read before approving an action.

    These are the preview, each argument that the preview leaves out, and each warning that is not
    already in the text `said`.
    """
    yield from (one_line(f"{name}: {as_text(value)}") for name, value in asked.preview.items())
    for name, value in beyond_preview(asked.preview, asked.arguments).items():
        label = f"{name}, as it will be sent" if name in asked.preview else name
        yield one_line(f"{label}: {'null' if value is None else as_text(value)}")
    yield from (f"Warning: {warning}" for warning in asked.warnings if warning not in said)


def beyond_preview(preview: Json, arguments: Json) -> Json:
    """Return the arguments that `preview` does not already show.

    An empty string is left out if the preview has an entry of the same name.
    """
    return {k: v for k, v in arguments.items() if k not in preview or v not in (preview[k], "")}


def one_line(text: str) -> str:
    """Escape line breaks, so that a value cannot pose as another line of what the user approves."""
    return "\\n".join(text.splitlines())
