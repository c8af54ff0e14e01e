"""Translates the parts of a Swagger 2.0 description into those of OpenAPI 3."""

from onceward._base.json_values import Json

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_OF_THE_SCHEMA = ("name", "in", "required", "description", "collectionFormat")
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")


def top_level(api: Json) -> Json:
    """Return the description with `servers` and `components.securitySchemes`."""
    schemes, host = api.get("schemes") or ["https"], api.get("host")
    origin = f"{'https' if 'https' in schemes else schemes[0]}://{host}" if host else ""
    security = {name: _scheme(each) for name, each in api.get("securityDefinitions", {}).items()}
    servers = [{"url": origin + api.get("basePath", "")}]
    return api | {"servers": servers, "components": {"securitySchemes": security}}


def inputs(parameters: list[Json], consumes: list[str]) -> tuple[list[Json], Json]:
    """Return an operation's parameters, and its `requestBody`, which is empty if it has none."""
    others = [_parameter(each) for each in parameters if each["in"] not in ("body", "formData")]
    for body in (each for each in parameters if each["in"] == "body"):
        content = {media: {"schema": body.get("schema", {})} for media in consumes or ["*/*"]}
        return others, {"content": content, "required": body.get("required")}
    if not (fields := [_parameter(each) for each in parameters if each["in"] == "formData"]):
        return others, {}
    has_file = any("file" in (s.get("type"), s.get("items", {}).get("type")) for s in parameters)
    is_multipart = has_file or (_FORMS[1] in consumes and _FORMS[0] not in consumes)
    form = {
        "schema": {
            "properties": {f["name"]: f["schema"] | _described(f) for f in fields},
            "required": [each["name"] for each in fields if each.get("required")],
        },
        "encoding": {each["name"]: each for each in fields if "explode" in each},
    }
    return others, {"content": {_FORMS[is_multipart]: form}}


def _parameter(old: Json) -> Json:
    schema = {key: value for key, value in old.items() if key not in _NOT_OF_THE_SCHEMA}
    new = {key: old[key] for key in _NOT_OF_THE_SCHEMA if key in old}
    if old.get("type") == "array":
        how = old.get("collectionFormat", "csv")
        new |= {"explode": how == "multi"} | ({"style": _STYLES[how]} if how in _STYLES else {})
    return new | {"schema": old.get("schema", schema)}


def _described(field: Json) -> Json:
    return {"description": field["description"]} if field.get("description") else {}


def _scheme(old: Json) -> Json:
    if old.get("type") == "basic":
        return {"type": "http", "scheme": "basic"}
    flow = "clientCredentials" if old.get("flow") == "application" else "authorizationCode"
    return old | {"flows": {flow: old}} if old.get("type") == "oauth2" else old
