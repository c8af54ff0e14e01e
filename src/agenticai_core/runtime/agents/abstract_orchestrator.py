"""A second import path for `onceward.app.custom.orchestrator`."""

from onceward.app.custom.orchestrator import AbstractOrchestrator

__all__ = ["AbstractOrchestrator"]
