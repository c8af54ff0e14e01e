"""Recognises the provider refusals that a changed request can get past.

Providers give few error codes, so this module matches the wording of their recorded errors.
"""

import re
from collections.abc import Iterable

from onceward._base.json_values import Json
from onceward.llm.errors import ProviderError
from onceward.llm.profiles import Profile

_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input)( is)? too (long|large)"
    r"|input token count|maximum prompt length|maximum model length|request[_ ]too[_ ]large"
    r"|reduce the length of the messages|input tokens exceed|exceeded model token limit"
    r"|maximum allowed input length|range of input length"
    r"|too many (input )?tokens(?!, please wait| per )"  # Bedrock's throttling starts the same way
    r"|tokens \+ `?max_new_tokens`? must be",
    re.IGNORECASE,
)
_OUTPUT_CAP = re.compile(r"max_\w*tokens|output tokens")
_SIZES_WITH_CAP = (
    re.compile(r"(?P<input>\d+) \+ (?P<cap>\d+) > (?P<window>\d+)"),  # Anthropic
    re.compile(r"large: (?P<cap>\d+)\D+ length is (?P<window>\d+)\D+(?P<input>\d+) input"),  # vLLM
    re.compile(r"<= (?P<window>\d+)\. Given: (?P<input>\d+)\D+(?P<cap>\d+)"),  # TGI
)
_UNSUPPORTED = re.compile(
    r"unsupported|not support|deprecated|not enabled|not permitted|not allowed|unknown (parameter|"
    r"name|field)|unrecognized|extra_forbidden|only the default|only \S+ is allowed",
    re.IGNORECASE,
)
_WRONG_WIRE = re.compile(r"v1/responses|responses api|not a chat model|function tools with reas")
_STALE_THINKING = re.compile(r"invalid `?signature`? in `?(redacted_)?thinking")
_BAD_OUTPUT = {"tool_use_failed", "json_validate_failed", "output_parse_failed"}
_TOKEN_CAPS = {"max_tokens", "max_completion_tokens"}


def is_bad_output(codes: Iterable[str]) -> bool:
    """Return whether the error codes blame the model's own output, so that a retry may help."""
    return not _BAD_OUTPUT.isdisjoint(codes)


def is_too_long(status: int | None, text: str) -> bool:
    """Return whether an error's status or text says that the request is too large for the model."""
    return status == 413 or (status in (None, 400, 422, 500) and bool(_TOO_LONG.search(text)))


def share_that_fits(error: ProviderError) -> float | None:
    """Return the share of a too-long request that would fit, or None if the refusal does not say.

    Most refusals give two numbers, the window and the request, in either order. A refusal that
    also speaks of the cap on output is read only in a known wording, so that the cap is never
    mistaken for the window. Numbers under 1,000 are ignored, since they may be status codes.
    """
    text = re.sub(r"(?<=\d),(?=\d{3})", "", error.message)
    if _OUTPUT_CAP.search(text):
        if not (found := next(filter(None, (each.search(text) for each in _SIZES_WITH_CAP)), None)):
            return None
        room, used = int(found["window"]) - int(found["cap"]), int(found["input"])
    else:
        numbers = [int(each) for each in re.findall(r"(?<![\w.-])\d{4,9}(?![\w-])", text)]
        if len(numbers) < 2:
            return None
        room, used = sorted(numbers[:2])
    return room / used if 0 < room < used else None


def is_stale_thinking(error: ProviderError) -> bool:
    """Return whether the provider refused a thinking block because earlier messages changed."""
    return bool(_STALE_THINKING.search(error.message.lower()))


def wants_responses(error: ProviderError) -> bool:
    """Return whether the provider says that this request needs OpenAI's Responses API."""
    return bool(_WRONG_WIRE.search(error.message.lower()))


def profile_changes(error: ProviderError, profile: Profile, sent: Iterable[str]) -> Json:
    """Return the changes to `profile` that a refusal calls for, which may be none.

    `sent` names the settings of the request that could be left out.
    """
    text = error.message.lower()
    if is_stale_thinking(error):
        return {"binds_thinking": True}
    if "reasoning_content" in text and "passed back" in text:
        return {"needs_reasoning_content": True}
    if "property keys should match pattern" in text:
        return {"needs_plain_input_names": True}
    if not _UNSUPPORTED.search(text):
        return {}
    if cap := re.search(r"max_(completion_)?tokens", text):  # the refused name comes first
        return {"token_cap": (_TOKEN_CAPS - {cap[0]}).pop()}
    named = frozenset(name for name in sent if _is_named(name, text))
    return {"refuses": named} if named - profile.refuses else {}


def _is_named(setting: str, text: str) -> bool:
    if setting.endswith("_penalty") and text.startswith("penalty"):  # Gemini does not say which
        return True
    return bool(re.search(rf"\b{setting.replace('_', '[_ ]?')}\b", text))
