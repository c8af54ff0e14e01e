"""One turn: lease the session, fold its journal, then decide, perform and append until it ends.

`events`, `state`, `thread`, `fold` and `decide` do no I/O and have no clock.
"""
