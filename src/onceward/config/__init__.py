"""`config.yml`: its shape, its loader, and making one from an OpenAPI document."""
