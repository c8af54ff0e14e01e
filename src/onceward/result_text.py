"""A result as plain text, for a client that can show nothing else."""

from collections.abc import Iterator

from onceward._base.json_values import Json, as_text
from onceward.results import Confirmation, Result


def words_of(result: Result, streamed: str = "") -> str:
    """All that the user must be told, less the start of it if that has been `streamed`."""
    said = result.error.message if result.error else result.message or as_text(result.data)
    lines = [said]
    if result.selection:
        lines += [f"{n}. {each.label}" for n, each in enumerate(result.selection.options, 1)]
    if result.confirmation:
        lines += approval_lines(result.confirmation, said)
    named = {notice.effect_id for notice in result.notices}
    told = [e for e in result.effects if e.state != "proposed" and e.id not in named]
    is_evident = [(effect.tool, effect.state) for effect in told] == [(result.tool, "succeeded")]
    if result.status != "completed" or not is_evident:
        lines += [f"[{effect.tool} ({effect.id}) is {effect.state}]" for effect in told]
    text = "\n".join(filter(None, lines))
    if text.startswith(streamed):
        return text.removeprefix(streamed)
    return f"\n\n{text}"


def approval_lines(asked: Confirmation, said: str) -> Iterator[str]:
    """The preview, each argument that it leaves out, and each warning that has not been `said`."""
    yield from (one_line(f"{name}: {as_text(value)}") for name, value in asked.preview.items())
    for name, value in beyond_preview(asked.preview, asked.arguments).items():
        label = f"{name}, as it will be sent" if name in asked.preview else name
        yield one_line(f"{label}: {'null' if value is None else as_text(value)}")
    yield from (f"Warning: {warning}" for warning in asked.warnings if warning not in said)


def beyond_preview(preview: Json, arguments: Json) -> Json:
    """The arguments that a preview does not already show. An empty one adds nothing to a label."""
    return {k: v for k, v in arguments.items() if k not in preview or v not in (preview[k], "")}


def one_line(text: str) -> str:
    """So that a value cannot pose as another line of what the user approves."""
    return "\\n".join(text.splitlines())
