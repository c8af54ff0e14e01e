"""The page of error codes, from the text under each member of `ErrorCode`."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise

from onceward import ErrorCode
from scripts.reference.markdown import table


def page() -> Iterator[str]:
    yield "# Error codes"
    yield (
        "A conversation's calls report an error in `result.error`, and other calls raise an "
        "`OncewardError`.\nBoth have a `code`, a `message` and `details`. Branch on the code, "
        "since a message's wording may change."
    )
    members = ast.parse(inspect.getsource(ErrorCode)).body[0].body
    rows = [
        [f"`{member.value.value}`", *after.value.value.split("\n\n")]
        for member, after in pairwise(members)
        if isinstance(member, ast.Assign)
    ]
    yield table(["Code", "What it means", "What to do"], rows)
