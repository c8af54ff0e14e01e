"""A second import path for `onceward.config.openapi.importer`."""

from onceward.config.openapi.importer import imported

__all__ = ["imported"]
