"""The `onceward` command."""
