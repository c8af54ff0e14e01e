"""An app as the runtime sees it: immutable specs, whether it was written in Python or in YAML."""
