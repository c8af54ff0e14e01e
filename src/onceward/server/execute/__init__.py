"""The Execute API: its routes, its stored async runs and their callbacks."""
