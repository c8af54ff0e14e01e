"""Policies on requests, model calls and tool calls: limits, budgets, guardrails, attachments."""
