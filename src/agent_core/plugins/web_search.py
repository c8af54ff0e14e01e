"""A second import path for `onceward.llm.plugins.web_search`."""

from onceward.llm.plugins.web_search import WebSearchFeature

__all__ = ["WebSearchFeature"]
