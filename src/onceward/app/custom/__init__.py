"""Agents and orchestrators that are written in Python, and the messages that they exchange."""
