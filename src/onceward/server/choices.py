"""The answer to a selection in a request: one option's id, or a list of ids.

Only the answer's form is checked here. The runtime checks that the ids were offered, and that the
selection allows several.
"""

from typing import Annotated

from pydantic import Discriminator, Field, Tag

from onceward._base.json_values import Json
from onceward.results import Selection
from onceward.server.wire import Name
from onceward.turn.request import MAX_CHOICES

Choice = Annotated[
    Annotated[Name, Tag("id")]
    | Annotated[list[Name], Field(min_length=1, max_length=MAX_CHOICES), Tag("ids")],
    # The discriminator makes an error describe only the form that the client sent.
    Discriminator(lambda given: "ids" if isinstance(given, list) else "id"),
    Field(description="An option's id, or a list of ids if the selection has `many`."),
]


def list_schema(selection: Selection, items: Json) -> Json:
    """Return the JSON Schema of the answer to a selection with `many`. `items` fits one id."""
    most = min(len(selection.options), MAX_CHOICES)
    return {"type": "array", "items": items, "minItems": 1, "maxItems": most}


def is_id_list(given: list[object]) -> bool:
    """Return whether a list has an allowed length and holds only strings and integers."""
    return 1 <= len(given) <= MAX_CHOICES and all(type(each) in (str, int) for each in given)
