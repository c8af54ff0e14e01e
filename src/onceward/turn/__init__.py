"""One turn: lease the session, fold its journal, then decide, perform and append until it ends.

`decide` does no I/O and has no clock.
"""
