"""The ledger: the durable record of each action, from its proposal to its outcome.

An *effect* is a tool call that is not read-only. The ledger starts an effect at most once and keeps
its outcome. It knows nothing of models, and reads no table of sessions. Only `Ledger` and
`SyncLedger` are public. Read the modules in this order:

- `moves` is the table of legal changes of state. Each move is written to the `audit` trail.
- `proposal` freezes an action into a row of `effects`.
- `claim` is the transaction that lets one process, and only one, send an effect.
- `sender` makes the claim, calls the tool through `attempt`, and stores the outcome.
- `transitions` makes the other moves.
- `completions` and `reconciling` settle an effect later, by the rules of `settling`.
- `saga_progress` decides what a saga does next. `saga_steps` and `sagas` carry that out.
- `worker` does the work that is due, which `due_effects` finds.
- `user_calls` and `staff_calls` are what `Ledger` does with all this outside a conversation.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onceward.ledger.ledger import Ledger, SyncLedger

__all__ = ["Ledger", "SyncLedger"]

if not TYPE_CHECKING:  # imported on first use, since every layer above imports this package

    def __getattr__(name):
        if name in __all__:
            return getattr(import_module("onceward.ledger.ledger"), name)
        raise AttributeError(f"module 'onceward.ledger' has no attribute {name!r}")
