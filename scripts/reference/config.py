"""The page of `config.yml` keys, from the JSON Schema that `onceward schema` prints."""

import json
from collections.abc import Iterator
from typing import Any

from onceward.config.schema import json_schema
from scripts.reference.markdown import code, table

Schema = dict[str, Any]


def page() -> Iterator[str]:
    yield "# config.yml keys"
    yield (
        "These are all the keys of [a `config.yml`](../config.md), starting from the top of the "
        "file. A key that ends in `_ms` is in\nmilliseconds. In Python, `SessionSettings`, "
        "`EffectSettings`, `RoutingSettings`, `RateLimits` and `Budgets` take the same keys."
    )
    root = json_schema()
    sections = root["$defs"] | {"Config": root}
    order = ["Config"]
    for name in order:  # A section is added to the order when a key first refers to it.
        section, rows = sections[name], []
        for key, field in section["properties"].items():
            inner = [each for each in _references(field) if "properties" in sections[each]]
            order += [each for each in dict.fromkeys(inner) if each not in order]
            meaning = field.get("description") or sections[inner[0]]["description"].split("\n")[0]
            default = "Required" if key in section.get("required", ()) else _default(field)
            rows.append([f"`{key}`", _type(field), default, meaning])
        yield f"## {name}"
        yield section["description"]
        yield table(["Key", "Type", "Default", "Meaning"], rows)


def _references(field: Any) -> Iterator[str]:
    if isinstance(field, dict) and "$ref" in field:
        yield field["$ref"].rpartition("/")[2]
    elif isinstance(field, dict | list):
        for inner in field.values() if isinstance(field, dict) else field:
            yield from _references(inner)


def _default(field: Schema) -> str:
    value = field.get("default")
    if value in (None, "", [], {}):
        return ""
    return code([value if isinstance(value, str) else json.dumps(value)])


def _type(field: Schema) -> str:
    if "$ref" in field:
        [name] = _references(field)
        return "any" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    if "anyOf" in field:
        return " or ".join(_type(each) for each in field["anyOf"] if each.get("type") != "null")
    if values := field.get("enum") or ("const" in field and [field["const"]]):
        return code(dict.fromkeys(map(str, values)))
    if field["type"] == "array":
        return f"list of {_type(field['items'])}"
    if field["type"] == "object":
        [value] = field.get("patternProperties", {"": field.get("additionalProperties")}).values()
        return "object" if _type(value) == "any" else f"map of {_type(value)}"
    return field["type"]
