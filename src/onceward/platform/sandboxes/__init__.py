"""The places where an app's code can run.

Every kind of sandbox starts the same command, and gives the platform a way to connect to it.
"""
