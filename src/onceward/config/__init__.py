"""`config.yml`: its schema, its loader, and an importer that writes one from OpenAPI."""
