"""The ready-made guardrails, which mask identifiers and block phrases."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, Self

import orjson
from pydantic import Field, model_validator

from onceward._base.json_values import as_text, dumps
from onceward.definition.guardrails import Blocked, Check, Stage
from onceward.definition.settings import Declared

_DIGIT_GROUPS = re.compile(r"(?<!\d)\d+(?:[ \u00a0.-]\d+)*")
_IBAN = re.compile(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}", re.ASCII | re.IGNORECASE)
_SSN = re.compile(r"(?<![\w-])(?!000|666|9)\d{3}-(?!00)\d{2}-(?!0000)\d{4}(?![\w-])")
_PLACEHOLDER = r"\[(?:(?:card|IBAN) ending (?:in |with )?\w{4}|SSN)\]"


class BuiltInGuardrail(Declared):
    """A ready-made guardrail that masks identifiers or blocks phrases."""

    use: Literal["mask_identifiers", "block_phrases"] = Field(
        description="Whether to mask card numbers, IBANs and US social security numbers, "
        "or to block text that contains one of `phrases`."
    )
    at: tuple[Stage, ...] = Field(
        default=("message", "answer"),
        min_length=1,
        description="The stages at which the guardrail runs.",
    )
    phrases: tuple[str, ...] = Field(
        default=(), description="The phrases to block, in any case and even inside a longer word."
    )
    message: str = Field(
        default="That is not allowed here.", description="The message given when text is blocked."
    )

    @model_validator(mode="after")
    def _has_its_phrases(self) -> Self:
        if (self.use == "block_phrases") != bool(self.phrases) or not all(self._folded_phrases):
            raise ValueError("block_phrases needs phrases, and nothing else takes them")
        return self

    @cached_property
    def _folded_phrases(self) -> tuple[str, ...]:
        return tuple(map(_folded, self.phrases))

    @property
    def checks(self) -> list[Check]:
        """The guardrail as the runtime runs it, with one check for each stage in `at`."""
        return [Check(stage, self._run) for stage in self.at]

    async def _run(self, given: Any) -> Any:
        change = mask_identifiers if self.use == "mask_identifiers" else self._refuse_phrases
        if isinstance(text := given if isinstance(given, str) else given.get("result"), str):
            return change(_within_json(text, change))
        return _throughout(given["arguments"], change)

    def _refuse_phrases(self, text: str) -> str:
        folded = _folded(text)
        if any(phrase in folded for phrase in self._folded_phrases):
            raise Blocked(self.message)
        return text


def mask_identifiers(text: str) -> str:
    """Mask US social security numbers, and card numbers and IBANs with valid check digits."""
    text = _SSN.sub("[SSN]", _IBAN.sub(_without_iban, text))
    return _DIGIT_GROUPS.sub(_without_cards, text)


def placeholders_in(value: Any, more: str | None = None) -> Iterator[str]:
    """Yield each mask that stands for a value: that of `mask_identifiers`, or the text `more`.

    A mask among three or more other words is only mentioned, as in a note to staff.
    """
    if isinstance(value, str) and "[" in value:
        pattern = f"{_PLACEHOLDER}|{re.escape(more)}" if more else _PLACEHOLDER
        found, rest = re.findall(pattern, value, re.I), re.sub(pattern, "", value, flags=re.I)
        if len(re.findall(r"[^\W\d_]+", rest)) < 3:
            yield from found
        elif found:
            with suppress(orjson.JSONDecodeError):
                yield from placeholders_in(orjson.loads(value), more)
    elif isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from placeholders_in(item, more)


def _without_iban(found: re.Match[str]) -> str:
    """Mask the longest valid IBAN at the start of a match, which may run into the next word."""
    for end in range(len(text := found[0]), 14, -1):
        iban, after = text[:end].replace(" ", ""), found.string[found.start() + end :][:1]
        number = "".join(str(int(character, 36)) for character in iban[4:] + iban[:4])
        if (
            len(iban) >= 15
            and text[end - 1] != " "
            and not after.isalnum()
            and int(number) % 97 == 1
        ):
            return f"[IBAN ending {iban[-4:]}]{text[end:]}"
    return text


def _without_cards(found: re.Match[str]) -> str:
    """Mask the cards in a run of digit groups, which may hold other numbers such as an expiry."""
    pieces, kept, start = re.split(r"(\D)", found[0]), "", 0
    while start < len(pieces):
        ends = range(min(start + 38, len(pieces)), start, -1)
        end = next((n for n in ends if (n - start) % 2 and _is_card(pieces[start:n])), None)
        kept += f"[card ending {''.join(pieces[start:end:2])[-4:]}]" if end else pieces[start]
        start = end or start + 1
        kept, start = kept + "".join(pieces[start : start + 1]), start + 1
    return kept


def _is_card(pieces: list[str]) -> bool:
    """Return whether alternating digit groups and separators pass as a card, by the Luhn check."""
    groups = pieces[::2]
    digits = "".join(groups)
    if not 13 <= len(digits) <= 19 or int(digits[0]) not in range(2, 7) or len(groups[0]) < 4:
        return False
    doubled = (int(digit) * (1 + position % 2) for position, digit in enumerate(reversed(digits)))
    return len({*pieces[1::2]}) <= 1 and sum(n - 9 * (n > 9) for n in doubled) % 10 == 0


def _within_json(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the values inside JSON text, such as a typed answer.

    JSON escapes would otherwise hide what the strings contain.
    """
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    if not isinstance(value, dict | list | str) or (changed := _throughout(value, change)) == value:
        return text
    return dumps(changed)


def _throughout(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _throughout(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_throughout(item, change) for item in value]
    changed = change(text := as_text(value))
    return value if changed == text else changed


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
