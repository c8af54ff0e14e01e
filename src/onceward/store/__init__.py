"""Persistent storage on SQLite or PostgreSQL, with each statement written once for both.

A function that takes an `Sql` is one step of a transaction. Such functions block, so they are
passed to `Database.read` or `Database.write`, which usually run them in a database thread.
"""
