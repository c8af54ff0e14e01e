"""Reading a chat message as the answer to a selection, as in `2` or `The gym, please`."""

import re

from onceward.session import events as e

_SEPARATORS = re.compile(r"[,;\n]"), re.compile(r",? and |[,;\n]|(?<=\d) (?=\d)")
"""What users type between choices, as in `1, 3 and 4`. The first keeps `Salt and pepper` whole."""
_COURTESIES = re.compile(r"^(?:(?:please|to|the),? )+|(?:,? please)?[.!]?$")


def typed_ids(said: e.UserSaid, question: e.Question) -> list[str]:
    """Return the ids of the options that a message names, if it says nothing else."""
    if said.attachments:
        return []
    if whole := _typed_id(said.text, question):
        return [whole]
    for separator in _SEPARATORS if question.many else ():
        parts = separator.split(said.text.strip())
        if len(ids := [found for p in parts if (found := _typed_id(p, question))]) == len(parts):
            return ids
    return []


def _typed_id(text: str, question: e.Question) -> str | None:
    """Return the id of the option that has this label or this number."""
    text, choices = text.strip().casefold(), question.choices
    named = [choice for choice in choices if choice.label.strip().casefold() == text]
    if not named and (bare := _bare(text)):
        named = [choice for choice in choices if _bare(choice.label) == bare]
    if len(named) == 1:
        return named[0].id
    number = text.removesuffix(".")
    if number.isdecimal() and len(number) < 9 and 1 <= int(number) <= len(choices):
        return choices[int(number) - 1].id
    return None


def _bare(text: str) -> str:
    """Return a label without the courtesies around it, as in `To the gym, please!`."""
    return _COURTESIES.sub("", text.strip().casefold())
