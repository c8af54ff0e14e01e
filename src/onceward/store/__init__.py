"""The one store. Its SQL is written once, in the subset that SQLite and PostgreSQL share.

Functions that take an `Sql` are steps of a transaction, and run in the database's own thread.
"""
