"""The HTTP routes, with one module for each protocol or audience."""
