"""A calculator tool for models, which evaluates arithmetic without `eval`."""

import ast
import math
import operator
from typing import Any

from onceward._base.json_values import Json

MAX_LENGTH = 1000
MAX_BITS = 10_000

_MATH = ("sqrt", "exp", "log", "log10", "log2", "sin", "cos", "tan", "floor", "ceil")


class CalculatorTool:
    """A tool plugin that offers the model one tool, `calculator`, for arithmetic expressions.

    An expression may use `+ - * / // %`, `**` or `^` for powers, the constants `pi` and `e`, and
    common functions such as `sqrt`, `log`, `sin` and `round`. Expressions are limited to 1,000
    characters, and integer results to 10,000 bits.
    """

    name = "calculator"
    version = "1.0.0"

    def get_tool_schemas(self, state: Json) -> list[Json]:
        """Return the schema of the `calculator` tool, whose only input is `expression`."""
        expression = {"type": "string", "description": "Such as (2 + 3) * sqrt(16) or 2 ** 10"}
        function = {
            "name": "calculator",
            "description": "Evaluate an arithmetic expression.",
            "parameters": {
                "type": "object",
                "properties": {"expression": expression},
                "required": ["expression"],
            },
        }
        return [{"type": "function", "function": function}]

    def execute_tool(self, name: str, payload: Json, state: Json) -> Json:
        """Evaluate `payload["expression"]`.

        Returns:
            `{"success": True, "result": number}`, or `{"success": False, "error": reason}`.
        """
        try:
            return {"success": True, "result": calculate(payload["expression"])}
        except ValueError as error:
            return {"success": False, "error": str(error)}


def calculate(expression: str) -> int | float:
    """Return the value of an expression, or raise a ValueError that says why it has none."""
    from simpleeval import InvalidExpression, SimpleEval

    if len(expression) > MAX_LENGTH:
        raise ValueError(f"The expression is longer than {MAX_LENGTH} characters.")
    evaluator = SimpleEval(
        operators={
            ast.Add: operator.add,
            ast.Sub: operator.sub,
            ast.Mult: operator.mul,
            ast.Div: operator.truediv,
            ast.FloorDiv: operator.floordiv,
            ast.Mod: operator.mod,
            ast.Pow: _power,
            ast.UAdd: operator.pos,
            ast.USub: operator.neg,
        },
        functions={name: getattr(math, name) for name in _MATH}
        | {"abs": abs, "min": min, "max": max, "round": _round},
        names={"pi": math.pi, "e": math.e},
    )
    arithmetic = (ast.Expr, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)
    evaluator.nodes = {kind: evaluator.nodes[kind] for kind in arithmetic}
    evaluator.nodes[ast.Constant] = lambda node: _number(node.value)
    try:
        tree = ast.parse(expression.strip().replace("^", "**"), mode="eval")
        return _number(evaluator.eval(expression, previously_parsed=tree.body))
    except (InvalidExpression, ArithmeticError, SyntaxError, TypeError, RecursionError) as error:
        raise ValueError(f"Cannot evaluate {expression!r}: {error}") from None


def _number(value: Any) -> int | float:
    if type(value) is int and value.bit_length() > MAX_BITS:
        raise OverflowError("the result is too large")
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    raise TypeError(f"{value!r} is not a finite number")


def _power(base: Any, exponent: Any) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > MAX_BITS:
        raise OverflowError("the result is too large")
    return base**exponent


def _round(number: Any, digits: int | None = None) -> Any:
    if digits is not None and abs(digits) > MAX_BITS:
        raise OverflowError("too many digits")
    return round(number, digits)
