"""Parses JSON without silently changing its numbers.

A usual parser holds a number in 64 bits, and rounds any number that needs more: an integer from
2**64 up, or a decimal of more than about 17 digits. Here the caller decides what happens to such a
number.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

import orjson

Inexact = Callable[[str], Any]
"""Handles the text of a number that cannot be held exactly. Pass `str` to keep the text."""

_MAY_BE_INEXACT = re.compile(rb"\d(?:[\d.]{15}|[eE][-+]?\d{3})")


class InexactNumber(ValueError):
    """A number was refused because it cannot be represented exactly."""


def refuse(number: str) -> NoReturn:
    """Raise `InexactNumber`. Pass this function as `inexact` to reject such numbers."""
    if number.lstrip("-").isalpha():
        raise InexactNumber(f"{number} is not a number that JSON can hold.")
    raise InexactNumber(f"The number {number[:60]} cannot be held exactly. Give it as a string.")


def loads(text: str | bytes | bytearray, inexact: Inexact) -> Any:
    """Parse strict JSON, with `inexact` deciding about each number that would be rounded.

    Raises `orjson.JSONDecodeError` for text that is not JSON.
    """
    value = orjson.loads(text)
    if _MAY_BE_INEXACT.search(text.encode() if isinstance(text, str) else text):
        return loads_leniently(text, inexact)
    return value


def loads_leniently(text: str | bytes | bytearray, inexact: Inexact) -> Any:
    """Parse like `loads`, but more slowly and less strictly.

    A byte order mark in bytes is accepted, and NaN and the infinities are passed to `inexact`.
    """
    try:
        return json.loads(
            text,
            parse_int=partial(_integer, inexact),
            parse_float=partial(_decimal, inexact),
            parse_constant=inexact,
        )
    except RecursionError:
        raise orjson.JSONDecodeError("it nests too deep", "", 0) from None


def _integer(inexact: Inexact, text: str) -> Any:
    return int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else inexact(text)


def _decimal(inexact: Inexact, text: str) -> Any:
    number = float(text)
    if repr(number) == text:
        return number
    # Some programs write every float with 17 digits, so that 0.1 is 0.10000000000000001.
    spellings = Decimal(repr(number)), Decimal(f"{number:.17g}")
    try:
        is_exact = Decimal(text) in spellings
    except ArithmeticError:  # the exponent is too large even for Decimal
        is_exact = False
    return number if is_exact else inexact(text)
