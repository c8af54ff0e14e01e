"""Agents and orchestrators of an app's own, and the messages that they exchange."""
