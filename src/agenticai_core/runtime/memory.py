"""What `RequestContext` gives for memory. Inline code reaches its stores through the same."""

from agent_runtime.memory_manager import MemoryManager, MemoryResult, MemoryStoreManager

__all__ = ["MemoryManager", "MemoryResult", "MemoryStoreManager"]
