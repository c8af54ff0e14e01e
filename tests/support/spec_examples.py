"""Finds the Python examples in a specification's text, whether or not they are fenced."""

import ast
import re
from typing import NamedTuple

_FENCED = re.compile(r"^```python[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"^from [\w.]+ import (?:\([^)]*\)|\w+(?:, \w+)*)", re.MULTILINE)
_FLAGS = ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


class Example(NamedTuple):
    line: int
    code: str


def examples_in(text):
    if "```python" in text:
        return [Example(text.count("\n", 0, m.start(1)) + 1, m[1]) for m in _FENCED.finditer(text)]
    lines, found, first = text.split("\n"), [], 0
    while first < len(lines):
        end = _end_of_code(lines, first)
        if end:
            found.append(Example(first + 1, "\n".join(lines[first:end])))
        first = end or first + 1
    return found


def _end_of_code(lines, first):
    """Return the end of the longest run of whole paragraphs from `first` that is Python code."""
    if not lines[first][:1].strip() or (first and lines[first - 1].strip()):
        return None
    ends = [n for n in range(first + 1, min(first + 80, len(lines))) if not lines[n].strip()]
    return next((end for end in reversed(ends) if _is_code("\n".join(lines[first:end]))), None)


def _is_code(text):
    """Prose can be valid Python too, as a heading of one word is. It never does anything."""
    try:
        body = compile(text, "example", "exec", _FLAGS).body
    except SyntaxError:
        return False
    values = [each.value for each in body if isinstance(each, ast.Expr)]
    is_active = all(isinstance(value, ast.Call | ast.Await) for value in values)
    is_prose = any(isinstance(each, ast.AnnAssign) and not each.value for each in body)
    return bool(body) and is_active and not is_prose


def imports_in(text):
    """Return each import statement of a text, also those that prose follows on the same line."""
    return [match[0] for match in _IMPORT.finditer(text)]
