"""Prints a conversation on a terminal.

Control characters are escaped, so that text from models and tools cannot move the cursor.
"""

import re

import orjson
import typer

from onceward._base.json_values import as_text, dumps
from onceward.result_text import approval_lines, one_line
from onceward.results import Result, StreamEvent

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, colour: str | None = None, *, nl: bool = True, err: bool = False) -> None:
    """Print text, with control characters and bidirectional overrides escaped."""
    safe = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    typer.secho(safe, fg=colour, nl=nl, err=err)


def aside(text: str) -> None:
    """Print a remark in grey, to set it apart from the conversation."""
    say(text, typer.colors.BRIGHT_BLACK)


class Screen:
    """Prints the events of one turn."""

    def __init__(self) -> None:
        self._streamed = self._before_log = ""
        self._finished: set[tuple[str | None, str | None]] = set()

    def show(self, event: StreamEvent) -> None:
        """Print an event. Text is printed as it arrives."""
        if event.type == "text":
            self._streamed += self._before_log + (event.text or "")
            self._before_log = ""
            say(event.text or "", nl=False)
            return
        if event.type == "draft" or (event.type == "retracted" and not self._streamed):
            return  # a terminal cannot take text back
        if event.type == "log" and event.data["level"] == "DEBUG":
            return
        streamed, self._streamed = self._streamed, ""
        if streamed:
            say("")
        if event.type == "log":  # an orchestrator may log between a worker's reply and its own
            self._before_log = streamed or self._before_log
        else:
            streamed, self._before_log = streamed or self._before_log, ""
        if event.type == "tool_finished":
            self._finished.add((event.tool, event.state))
            aside(f"  [{event.tool}: {event.state}]")
        elif event.type == "tool_started":
            aside(f"  [{event.tool} {dumps(event.arguments)[:200] if event.arguments else '...'}]")
        elif event.type == "filler":
            aside(one_line(event.text or ""))
        elif event.type == "thought":
            aside(one_line(f"  [{event.tool or 'plan'}: {event.text}]"))
        elif event.type == "log":
            aside(one_line(f"  [{event.data['logger']} {event.data['level']}: {event.text}]"))
        elif event.result:
            self.show_result(event.result, streamed)

    def show_result(self, result: Result, streamed: str = "") -> None:
        """Print a result, without repeating a message that has already been `streamed`."""
        if result.data is not None and not (result.message or result.selection):
            say(_indented(result.data))
        error = result.error or result.meta.model_error
        is_in_error = result.error and result.message and result.message in result.error.message
        if result.message and result.message.strip() != streamed.strip() and not is_in_error:
            say(result.message)
        if result.meta.handed_off and not result.message:
            aside("  [Left for staff to answer.]")
        if result.selection:
            for number, option in enumerate(result.selection.options, start=1):
                facts = ", ".join(f"{name}: {as_text(fact)}" for name, fact in option.facts.items())
                say(one_line(f"  {number}. {option.label}{f' ({facts})' * bool(facts)}"))
            if result.selection.many:
                aside("  [To choose several, type their numbers with commas between them.]")
        if result.confirmation:
            for line in approval_lines(result.confirmation, result.message or ""):
                say(f"  {line}", typer.colors.YELLOW)
        if error:
            say(f"{error.code}: {error.message}", typer.colors.RED)
        named = {notice.effect_id for notice in result.notices}
        for effect in (each for each in result.effects if each.id not in named):
            is_new = (effect.tool, effect.state) not in self._finished
            if effect.state == "unknown" or (is_new and effect.state != "proposed"):
                say(f"  [{effect.tool} ({effect.id}) is {effect.state}]", typer.colors.YELLOW)


def _indented(data: object) -> str:
    return (
        data if isinstance(data, str) else orjson.dumps(data, option=orjson.OPT_INDENT_2).decode()
    )
