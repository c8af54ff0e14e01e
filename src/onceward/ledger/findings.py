"""What a tool or its `reconcile` function can say about an action, besides returning data.

These are not dataclasses, so that they cannot be written as JSON. One that is left inside a result
therefore never passes for the data of a success.
"""

from datetime import timedelta
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from onceward.definition.rules import MAX_WAIT_MS, PENDING_MS
from onceward.validate import is_name


class Finding(SimpleNamespace):
    """The base of `Pending`, `Succeeded` and `Failed`."""


class Pending(Finding):
    """Return this from a tool whose backend has accepted the action, and will finish it later.

    The user is told that the action is under way. Finish it with `Ledger.complete`, or give the
    tool a `reconcile` function.

    Args:
        ref: The backend's own id for this one action. Without one, complete the action by its
            idempotency key.
        expires: How long to wait for the outcome, before it is `unknown`. It can still be completed
            after that. The default is one day.

    Raises:
        ValueError: If `ref` is empty or longer than 256 characters, or `expires` is not a positive
            `timedelta` of at most ten years.
    """

    def __init__(
        self,
        ref: str | int | UUID | None = None,
        expires: timedelta = timedelta(milliseconds=PENDING_MS),
    ) -> None:
        if not (ref is None or (isinstance(ref, str | int | UUID) and is_name(str(ref)))):
            raise ValueError("ref must be an id of 1 to 256 characters.")
        longest = timedelta(milliseconds=MAX_WAIT_MS)
        if not (isinstance(expires, timedelta) and timedelta() < expires <= longest):
            raise ValueError("expires must be a positive timedelta of at most ten years.")
        self.ref = None if ref is None else str(ref)
        self.expires = expires


class Succeeded(Finding):
    """Return this from `reconcile` if the backend shows that the action took effect.

    Args:
        data: The action's result.
    """

    def __init__(self, data: Any = None) -> None:
        self.data = data


class Failed(Finding):
    """Return this from `reconcile` if the action provably did not and will not happen.

    Args:
        reason: Why. The user and the model read it.
        not_found: Set this if the only evidence is that the backend has no record of the action.
            That proves nothing about an action that it has accepted, so it is then ignored.
    """

    def __init__(self, reason: str = "", *, not_found: bool = False) -> None:
        self.reason = str(reason)
        self.not_found = not_found
