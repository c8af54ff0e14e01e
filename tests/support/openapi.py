"""Pieces of API descriptions, and a runtime that is made from one."""

import pytest

from onceward.config.document import Document
from onceward.config.openapi.importer import imported
from onceward.config.openapi.writer import as_yaml
from tests.support.apps import User


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def takes(schema, media="application/json"):
    return {"requestBody": {"required": True, "content": {media: {"schema": schema}}}}


def parameter(place, name, **more):
    return {"in": place, "name": name, "schema": {"type": "string"}, **more}


@pytest.fixture
def importing(start, backend):
    """Imports a description of `backend`, and gives a user of it and the import's notes."""

    async def importing(paths, schemas=None, schemes=None, env=None, choices=None, **top):
        api = {"info": {"title": "T"}, "paths": paths, **top}
        if "swagger" not in api:
            components = {"schemas": schemas or {}, "securitySchemes": schemes or {}}
            api = {"openapi": "3.0.3", "servers": [{"url": backend.url}], **api}
            api["components"] = components
        result = imported(Document("api", api), **choices or {})
        return User(await start(config_yml=as_yaml(result), env=env)), result.notes

    return importing
