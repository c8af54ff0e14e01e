"""Reading a provider's refusal for a cause that we can mend.

Providers give few codes, so this goes by the wording of their recorded errors.
"""

import re
from collections.abc import Iterable

from onceward._base.json_values import Json
from onceward.llm.errors import ProviderError
from onceward.llm.profiles import Profile

_TOO_LONG = re.compile(
    r"context[_ ](length|window|size|limit)|(prompt|input)( is)? too (long|large)"
    r"|input token count|maximum prompt length|maximum model length|request[_ ]too[_ ]large"
    r"|reduce the length of the messages|input tokens exceed",
    re.IGNORECASE,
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
    """Whether the provider complains of what its model wrote, so that asking again may help."""
    return not _BAD_OUTPUT.isdisjoint(codes)


def is_too_long(status: int | None, text: str) -> bool:
    return status == 413 or (status in (None, 400, 422, 500) and bool(_TOO_LONG.search(text)))


def share_that_fits(error: ProviderError) -> float | None:
    """The model's window as a share of the request that was too long, if the refusal gives both."""
    text = re.sub(r"(?<=\d),(?=\d{3})|\(HTTP \d+\)", "", error.message)
    numbers = [int(each) for each in re.findall(r"(?<![\w.-])\d{3,9}(?![\w-])", text)]
    if len(numbers) < 2 or (sizes := sorted(numbers[:2]))[0] == sizes[1]:
        return None
    return sizes[0] / sizes[1]


def is_stale_thinking(error: ProviderError) -> bool:
    return bool(_STALE_THINKING.search(error.message.lower()))


def wants_responses(error: ProviderError) -> bool:
    return bool(_WRONG_WIRE.search(error.message.lower()))


def profile_changes(error: ProviderError, profile: Profile, sent: Iterable[str]) -> Json:
    """What a refusal shows the profile to lack. `sent` are the settings that could be dropped."""
    text = error.message.lower()
    if is_stale_thinking(error):
        return {"binds_thinking": True}
    if "reasoning_content" in text and "passed back" in text:
        return {"needs_reasoning_content": True}
    if "property keys should match pattern" in text:
        return {"needs_plain_input_names": True}
    if not _UNSUPPORTED.search(text):
        return {}
    if cap := re.search(r"max_(completion_)?tokens", text):  # the first is the one refused
        return {"token_cap": (_TOKEN_CAPS - {cap[0]}).pop()}
    named = frozenset(name for name in sent if _is_named(name, text))
    return {"refuses": named} if named - profile.refuses else {}


def _is_named(setting: str, text: str) -> bool:
    if setting.endswith("_penalty") and text.startswith("penalty"):  # Gemini names neither
        return True
    return bool(re.search(rf"\b{setting.replace('_', '[_ ]?')}\b", text))
