"""Error messages that suggest the name which was probably meant."""

from collections.abc import Iterable


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a message that `name` is unknown, with the nearest match or up to 20 known names."""
    from difflib import get_close_matches

    names = sorted(known)
    if nearest := get_close_matches(str(name), names, n=1):
        return f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?"
    choice = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return f"Unknown {kind} {name!r}. Available: {choice or 'none'}."
