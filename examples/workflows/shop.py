"""The refund that both workflow examples make. Its files are in the working folder."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from onceward import EffectRecord, ErrorCode, OncewardError, tool

LEDGER_URL = "sqlite:///actions.db"
CUSTOMER = "u1"


@tool(effect="side-effect")
def refund(order: str) -> str:
    """Pay a customer back for an order."""
    with Path("refunds.txt").open("a") as refunds:  # stands for a payment provider
        print(order, file=refunds)
    if os.environ.get("CRASH_AFTER_REFUND"):
        os.kill(os.getpid(), signal.SIGKILL)  # the money has moved, and nothing has recorded it
    return f"refunded {order}"


@dataclass
class Outcome:
    """What a workflow keeps of an effect. The engine stores it in the workflow's history."""

    effect_id: str
    state: str
    summary: str

    @classmethod
    def of(cls, effect: EffectRecord) -> "Outcome":
        return cls(effect.id, effect.state.value, effect.summary)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the money may or may not have moved."""
        return self.state in ("started", "unknown")


def is_temporary(error: BaseException) -> bool:
    """Return whether a step should be retried after an error from the ledger.

    A refusal must not be retried. A refund that is blocked by an unknown twin would then be paid as
    soon as staff had settled the first, with nobody having asked for it again.
    """
    return not isinstance(error, OncewardError) or error.code is ErrorCode.SESSION_STORE_UNAVAILABLE


def tell(who: str, message: str) -> None:
    """Stand in for an email or a ticket."""
    print(f"To {who}: {message}", flush=True)
