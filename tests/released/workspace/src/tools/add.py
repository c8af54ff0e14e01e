from agenticai_core.designtime.models import Tool


@Tool.register(effect="read-only", trigger_hints=["sum", "plus"])
def add(a: float, b: float) -> str:
    """Add two numbers."""
    return f"{a:g} + {b:g} = {a + b:g}"
