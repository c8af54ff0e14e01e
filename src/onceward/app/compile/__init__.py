"""Compiling an `App` into the definition that the runtime runs."""
