"""A feature that switches on the provider's own web search."""

from collections.abc import Mapping
from typing import Any

from onceward._base.json_values import Json


class WebSearchFeature:
    """A feature that lets the model search the web when `config["web_search_enabled"]` is true.

    The feature only sets `state["web_search"]`. Each shipped provider then asks for its vendor's
    own search tool, and a custom provider can read the same flag.
    """

    name = "web_search"
    version = "1.0.0"

    def get_config_schema(self) -> Json:
        return {"web_search_enabled": {"type": "boolean", "default": False}}

    def get_ui_elements(self, config: Mapping[str, Any]) -> list[Json]:
        return [{"type": "checkbox", "key": "web_search_enabled", "label": "Search the web"}]

    def init(self, config: Json, state: Json) -> Json:
        """Return the state, with `web_search` set if the config enables search."""
        return {**state, "web_search": True} if config["web_search_enabled"] else state
