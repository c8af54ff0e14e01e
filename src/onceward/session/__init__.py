"""A conversation as it is stored: its journal of events, and the views that are derived from it."""
