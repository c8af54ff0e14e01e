"""The typed way to define tools, guards and models. Each becomes a `Tool` or an `LlmModel`."""
