"""What stands between the loop and a model or a tool: prompts, retrieval and limits."""
