"""The ledger, for agents that are written in other frameworks.

Each framework has a module of its own, and only that module imports it:

- `onceward.integrations.pydantic_ai`, for Pydantic AI
- `onceward.integrations.openai_agents`, for the OpenAI Agents SDK
- `onceward.integrations.langchain`, for LangChain and LangGraph
"""

from onceward.integrations._actions import Action, ActionOptions

__all__ = ["Action", "ActionOptions"]
