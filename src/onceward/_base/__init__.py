"""Plumbing that every layer may use. It knows nothing of agents, sessions or actions."""
