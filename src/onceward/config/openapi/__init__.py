"""Generates a `config.yml` from an OpenAPI 3 or Swagger 2.0 document."""
