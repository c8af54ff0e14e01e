"""The life of an action, from its proposal to its outcome. It knows nothing of models."""
