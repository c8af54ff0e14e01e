"""A small bank, for a first run."""
