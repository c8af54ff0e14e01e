"""Scenarios: conversations written down, with what each step should lead to."""
