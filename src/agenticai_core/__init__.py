"""Older import paths, kept so that existing programs work. The code is in `onceward`."""

import onceward


def __getattr__(name: str) -> str:
    if name == "__version__":
        return onceward.__version__
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
