"""Low-level code that every layer may use. Nothing here knows of agents, sessions or actions."""
