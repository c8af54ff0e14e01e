"""The page of public Python names. The site fills in each one's signature and docstring."""

from collections import defaultdict
from collections.abc import Iterator

import onceward
from onceward import integrations, server, testing

TOPICS = {
    "Apps and agents": ("app.app", "app.agent", "app.typed.model", "app.variable", "app.namespace"),
    "Tools": ("app.typed.tool", "app.typed.options", "app.typed.saga", "tools"),
    "Guards and rules": ("app.typed.guards",),
    "Conversations": ("runtime", "turn"),
    "The ledger": ("ledger",),
    "Results and errors": ("results", "errors"),
    "Settings and policies": ("definition", "policies", "app.guardrail", "app.features", "search"),
    "Memory": ("app.memory_store",),
    "Custom orchestration": ("app.custom",),
    "Tracing": ("tracing",),
}
"""Each heading, with how the names of its modules begin."""
FRAMEWORKS = "pydantic_ai.LedgerCapability", "openai_agents.LedgerTools", "langchain.LedgerTools"


def page() -> Iterator[str]:
    yield "# Python API"
    yield (
        "These names are the public interface, with those of [`onceward.llm`](../core.md). "
        "Anything else can change between releases."
    )
    yield "<!-- `make docs` replaces each line below with that name's signature and docstring. -->"
    names = defaultdict(list)
    for module, exported in onceward._NAMES_BY_MODULE.items():
        [topic] = [topic for topic, starts in TOPICS.items() if module.startswith(starts)]
        names[topic] += exported.split()
    sections = {topic: sorted(names[topic]) for topic in TOPICS} | {
        "Other frameworks": [f"integrations.{n}" for n in (*integrations.__all__, *FRAMEWORKS)],
        "Serving": [f"server.{name}" for name in server.__all__],
        "Testing": [f"testing.{name}" for name in testing.__all__],
    }
    for topic, section in sections.items():
        yield f"## {topic}"
        yield "\n".join(f"::: onceward.{name}" for name in section)
