"""A result as plain text, for a client that can show nothing else."""

from agent_core.types import as_text
from agent_runtime.results import Result


def words_of(result: Result, streamed: str = "") -> str:
    """All that the user must be told, less the start of it if that has been `streamed`."""
    said = result.error.message if result.error else result.message or as_text(result.data)
    lines = [said]
    if result.selection:
        lines += [f"{n}. {each.label}" for n, each in enumerate(result.selection.options, 1)]
    if result.confirmation:
        preview = result.confirmation.preview.items()
        lines += [f"{name}: {as_text(value)}".replace("\n", "\\n") for name, value in preview]
    told = [effect for effect in result.effects if effect.state != "proposed"]
    is_evident = [(effect.tool, effect.state) for effect in told] == [(result.tool, "succeeded")]
    if result.error or not is_evident:
        lines += [f"[{effect.tool} ({effect.id}) is {effect.state}]" for effect in told]
    text = "\n".join(filter(None, lines))
    if text.startswith(streamed):
        return text.removeprefix(streamed)
    return f"\n\n{text}"
