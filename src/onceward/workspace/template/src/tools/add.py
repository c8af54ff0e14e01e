"""A read-only tool, which runs without approval. The model sees its docstring and parameters."""

from onceward import tool


@tool(effect="read-only", trigger_hints=["sum", "plus"])
def add(a: float, b: float) -> str:
    """Add two numbers."""
    return f"{a:g} + {b:g} = {a + b:g}"
