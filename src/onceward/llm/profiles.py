"""Describes what each model accepts, from a built-in table and the user's overrides.

A row of the table is matched against the model's name, whichever endpoint serves the model. So
`gpt-5.6-luna` is treated alike on OpenAI, on Azure and behind a gateway.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, Literal

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.llm.errors import ConfigError

REASONING_TIMEOUT = 300.0
"""The timeout in seconds for a model that reasons, unless the config sets a timeout."""
REASONING_TOKENS = 12_288
"""The tokens added to the default output cap of a model that reasons, as reasoning uses them up."""


@dataclass(frozen=True, slots=True)
class Profile:
    """How requests must be shaped for one model."""

    wire: Literal["chat", "responses"] | None = None
    """The OpenAI API that every request must use. If None, the provider's usual API is used."""
    tools_need_responses: bool = False
    """Chat Completions refuses tools for this model, so a request with tools uses Responses."""
    refuses: frozenset[str] = frozenset()
    """Settings that are left out of every request, such as `temperature`."""
    token_cap: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name of the output cap in Chat Completions. If None, the name depends on the host."""
    reasons: bool = False
    """The model thinks before it answers, so default timeouts and caps leave room for that."""
    binds_thinking: bool = False
    """A thinking block is valid only while all that came before it is unchanged."""
    needs_reasoning_content: bool = False
    """Every assistant message must carry `reasoning_content`, even an empty one."""
    reads_images: bool = True
    """The images that tools return are sent to the model."""
    needs_plain_input_names: bool = False
    """A tool's input names may hold only letters, digits, `_`, `.` and `-`."""


def _claude(versions: str) -> str:
    return rf"claude-(opus|sonnet|haiku|fable|mythos)-({versions})(?!\d)"


_GPT_6 = r"[6-9]|[1-9]\d(?!-turbo)"
_SAMPLING = frozenset({"temperature", "top_p", "top_k"})
_PENALTIES = frozenset({"frequency_penalty", "presence_penalty"})

PROFILES: tuple[tuple[str, Json], ...] = (
    (rf"gpt-(5|{_GPT_6})|o\d\b", {"token_cap": "max_completion_tokens"}),
    (
        rf"gpt-(5(?![.\d])|5\.([5-9]|\d\d)|{_GPT_6})(?!.*chat)|o\d\b",
        {"reasons": True, "refuses": _SAMPLING | _PENALTIES},
    ),
    (rf"gpt-(5\.([6-9]|\d\d)|{_GPT_6})(?!.*chat)", {"tools_need_responses": True}),
    (r"(gpt-[5-9][.\d]*|o\d)-(pro|codex)\b", {"tools_need_responses": True, "reasons": True}),
    (r"gpt-oss|deepseek-r1|qwq|magistral", {"reasons": True}),
    (r"gpt-(3\.5|oss)|o[13]-mini|deepseek-(chat|reasoner|r1)", {"reads_images": False}),
    (r"claude-", {"needs_plain_input_names": True}),
    (_claude(r"4[-.][7-9]|[5-9]"), {"refuses": _SAMPLING}),
    (_claude(r"[5-9]"), {"reasons": True}),
    (_claude(r"5[-.][1-9]|[6-9]"), {"binds_thinking": True}),
    (r"gemini-", {"refuses": _PENALTIES}),
    (r"gemini-(2\.5|[3-9])", {"reasons": True}),
    (r"deepseek-(reasoner|v[4-9])", {"reasons": True, "needs_reasoning_content": True}),
)
"""Pairs of a pattern and profile fields. Every row whose pattern matches the start of a model's
name applies, in order. A prefix such as `openai/` is skipped."""

_CHOICES = {"wire": ("chat", "responses"), "token_cap": ("max_tokens", "max_completion_tokens")}
_FIELDS = {field.name for field in fields(Profile)}


def profile_of(config: Mapping[str, Any]) -> Profile:
    """Return the profile of `config["model"]`, with the overrides in `config["profile"]`.

    The override `like` names the model to look up, for a deployment whose own name does not reveal
    its model. Raises a ConfigError if an override is unknown or has the wrong type.
    """
    given = config.get("profile") or {}
    if isinstance(given, Profile):
        return given
    overrides = checked_overrides(given)
    found = _looked_up(str(overrides.pop("like", config.get("model"))))
    if _has_reasoning_off(config.get("extra_body") or {}):
        # With reasoning off, the model accepts every setting, and tools on Chat Completions.
        found = replace(found, reasons=False, refuses=frozenset(), tools_need_responses=False)
    return replace(found, **overrides) if overrides else found


def checked_overrides(given: object) -> Json:
    """Return a user's overrides as `Profile` fields, or raise a ConfigError naming a wrong one."""
    if not isinstance(given, Mapping):
        raise ConfigError(f"A profile must be a mapping, not {given!r}.")
    checked: Json = {}
    for name, value in given.items():
        if name not in _FIELDS and name != "like":
            raise ConfigError(unknown_name("profile field", name, [*_FIELDS, "like"]))
        if name == "refuses":
            is_valid, wanted = isinstance(value, list | tuple | set | frozenset), "a list"
        elif name in _CHOICES:
            is_valid, wanted = value in _CHOICES[name], " or ".join(_CHOICES[name])
        elif name == "like":
            is_valid, wanted = isinstance(value, str), "the name of a model"
        else:
            is_valid, wanted = isinstance(value, bool), "true or false"
        if not is_valid:
            raise ConfigError(f"The profile's {name} must be {wanted}, not {value!r}.")
        checked[name] = frozenset(map(str, value)) if name == "refuses" else value
    return checked


def amended(profile: Profile, changes: Json) -> Profile:
    """Return `profile` with these changes. Refused settings are added to those already there."""
    refuses = profile.refuses | changes.get("refuses", frozenset())
    return replace(profile, **changes | {"refuses": refuses}) if changes else profile


@lru_cache(maxsize=256)
def _looked_up(model: str) -> Profile:
    profile = Profile()
    for pattern, changes in PROFILES:
        if re.search(rf"(^|[/.:])({pattern})", model.lower()):
            profile = amended(profile, changes)
    return profile


def _has_reasoning_off(body: Mapping[str, Any]) -> bool:
    reasoning = body.get("reasoning")
    effort = reasoning.get("effort") if isinstance(reasoning, Mapping) else None
    return "none" in (effort, body.get("reasoning_effort"))
