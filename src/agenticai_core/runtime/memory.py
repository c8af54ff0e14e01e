"""A second import path for `onceward.memory.manager`."""

from onceward.memory.manager import MemoryManager, MemoryResult, MemoryStoreManager

__all__ = ["MemoryManager", "MemoryResult", "MemoryStoreManager"]
