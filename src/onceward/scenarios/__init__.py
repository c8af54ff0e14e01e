"""Scenarios: scripted conversations that test an app, with the expected outcome of each step."""
