"""A switch for the provider's own web search."""

from collections.abc import Mapping
from typing import Any

from onceward._base.json_values import Json


class WebSearchFeature:
    """With `web_search_enabled`, each shipped provider asks for search in its own way."""

    name = "web_search"
    version = "1.0.0"

    def get_config_schema(self) -> Json:
        return {"web_search_enabled": {"type": "boolean", "default": False}}

    def get_ui_elements(self, config: Mapping[str, Any]) -> list[Json]:
        return [{"type": "checkbox", "key": "web_search_enabled", "label": "Search the web"}]

    def init(self, config: Json, state: Json) -> Json:
        return {**state, "web_search": True} if config["web_search_enabled"] else state
