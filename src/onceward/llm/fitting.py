"""Shapes a request for its model's profile, and corrects the profile if the provider refuses.

A correction is remembered for the life of the process, but only once a request has succeeded with
it.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from onceward._base.json_values import Json
from onceward.llm import refusals
from onceward.llm.errors import ProviderError
from onceward.llm.input_names import InputNames
from onceward.llm.profiles import REASONING_TIMEOUT, amended, profile_of
from onceward.llm.registry import Plugins

MAX_REMEMBERED = 1024
_SETTINGS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_OUR_EXTRAS = ("stream_options", "cache_control")

log = logging.getLogger("agent_core")
_learned: dict[int, Json] = {}


def forget() -> None:
    """Forget what refusals have taught, and which warnings have been given."""
    _learned.clear()
    _warn_of.cache_clear()


class Fitting:
    """Supplies the plugins, config and messages for each attempt at one request.

    Profiles apply only to a provider class that sets `uses_profiles`. Any other provider is given
    its config unchanged.
    """

    def __init__(self, plugins: Plugins, config: Mapping[str, Any]) -> None:
        self._plugins = plugins
        self._config = config
        self._is_active = getattr(plugins.provider, "uses_profiles", False)
        self._changes: Json = {}
        self._drops_thinking = False
        self._names: InputNames | None = None
        if self._is_active:
            # The API key is included, so that apps on one platform do not share what they learn.
            whose = (str(config.get(name)) for name in ("base_url", "model", "api_key"))
            self._key = hash((plugins.provider, *whose))
            self._declared = profile_of(config)
            self._profile = amended(self._declared, _learned.get(self._key, {}))

    def fitted(self, messages: list[Json]) -> tuple[Plugins, Mapping[str, Any], list[Json]]:
        """Return the plugins, config and messages to send, under the profile as it now stands."""
        if not self._is_active:
            return self._plugins, self._config, messages
        profile, plugins = self._profile, self._plugins
        config = {**self._config, "profile": profile, "drops_thinking": self._drops_thinking}
        for setting in profile.refuses:
            if setting in _SETTINGS and config.pop(setting, None) is not None:
                _warn_of(str(config.get("model")), setting)
        if config.get("timeout") is None:
            usual = config.get("default_timeout")
            config["timeout"] = REASONING_TIMEOUT if profile.reasons else usual
        if self._uses_responses:
            plugins = replace(plugins, provider=self._responses)
        is_picky = getattr(plugins.provider, "needs_plain_input_names", False)
        if (is_picky or profile.needs_plain_input_names) and (
            names := InputNames.needed_for(config)
        ):
            self._names, config["tools"], messages = names, names.tools, names.outgoing(messages)
        return plugins, config, messages

    def accept(self, reply: list[Json]) -> list[Json]:
        """Remember the corrections that led to a reply, and restore the reply's input names."""
        if self._changes:
            if len(_learned) >= MAX_REMEMBERED:
                _learned.clear()
            _learned[self._key] = _learned.get(self._key, {}) | self._changes
        return self._names.incoming(reply) if self._names else reply

    def mend(self, error: ProviderError) -> bool:
        """Correct the next attempt as a refusal asks, and return whether anything changed."""
        if not self._is_active or error.status not in (400, 404, 405, 422) or error.is_too_long:
            return False
        sent = [name for name in _SETTINGS if self._config.get(name) is not None]
        changes = self._other_wire(error) or refusals.profile_changes(
            error, self._profile, [*sent, *_OUR_EXTRAS]
        )
        is_new = "refuses" in changes or self._changes.keys().isdisjoint(changes)
        if is_new and (profile := amended(self._profile, changes)) != self._profile:
            self._profile = profile
            self._changes |= changes | {"refuses": profile.refuses}
            return True
        if refusals.is_stale_thinking(error) and not self._drops_thinking:
            self._drops_thinking = True
            return True
        return False

    def _other_wire(self, error: ProviderError) -> Json:
        """Return the profile change that switches OpenAI APIs, if the refusal calls for that."""
        if not self._responses or self._declared.wire:
            return {}
        if self._uses_responses:  # a gateway may serve this model, but not that API
            return {"wire": "chat"} if error.status in (404, 405) else {}
        return {"wire": "responses", "reasons": True} if refusals.wants_responses(error) else {}

    @property
    def _responses(self) -> Any:
        """The Responses provider for the same endpoint, or None if the request cannot switch.

        A subclass or an extension was written for Chat Completions, so it stays on that API.
        """
        is_plain = not self._plugins.extensions
        return vars(self._plugins.provider).get("responses_provider") if is_plain else None

    @property
    def _uses_responses(self) -> bool:
        profile = self._profile
        by_tools = profile.tools_need_responses and self._config.get("tools")
        return bool(self._responses and (profile.wire == "responses" if profile.wire else by_tools))


@lru_cache(maxsize=MAX_REMEMBERED)
def _warn_of(model: str, setting: str) -> None:
    log.warning("The model %s does not accept %s, so that setting is not sent.", model, setting)
