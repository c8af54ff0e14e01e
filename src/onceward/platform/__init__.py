"""Many apps: their versions, environments, sandboxes and keys."""
