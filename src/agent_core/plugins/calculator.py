"""A second import path for `onceward.llm.plugins.calculator`."""

from onceward.llm.plugins.calculator import CalculatorTool

__all__ = ["CalculatorTool"]
