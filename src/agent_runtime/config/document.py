"""A second import path for `onceward.config.document`."""

from onceward.config.document import Document

__all__ = ["Document"]
