"""Guards: what a tool call needs before it may run, and what follows once it has run.

Guards fill inputs from the backend and from the user's choices, so that a model cannot invent them.
In a conversation they do no I/O. When a guard needs data, it returns a `Lookup` for the turn to
run. The result is kept in the session as a *note*, and the call is then examined again from the
start.
"""
