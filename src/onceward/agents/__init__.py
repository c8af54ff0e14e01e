"""Produces an agent's next message, from a model, the app's own code or another service."""
