"""The options that a ledger is opened with."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypedDict

from onceward.ledger.deliveries import OnChange


class LedgerOptions(TypedDict, total=False):
    """The options of `Ledger.open` and `Ledger.open_sync`."""

    app: str
    """Keeps this ledger's records apart from others in the database. The default is `ledger`."""
    environment: str
    """Keeps them apart from those of the app's other environments. The default is `local`."""
    release: str
    """Your application's version, which the audit trail records with each move."""
    deps: Any
    """What tools get as `Context.deps`, such as your pools and clients."""
    env: Mapping[str, str]
    """The variables to read in place of `os.environ`."""
    lease: timedelta
    """How long after a sender has died its action becomes `unknown`. The default is 10 s."""
    retention: timedelta
    """How long a settled action keeps its details. The default is for ever."""
    on_change: OnChange
    """Called at least once with each `Change`, such as a move of an action. It may be async."""
    worker: bool
    """Whether to do in the background what `run_due` does. The default is True."""
    now: Callable[[], datetime]
    """The clock, for tests."""
