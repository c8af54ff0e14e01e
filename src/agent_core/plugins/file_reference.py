"""A second import path for `onceward.llm.plugins.file_reference`."""

from onceward.llm.plugins.file_reference import FileReferenceFeature

__all__ = ["FileReferenceFeature"]
