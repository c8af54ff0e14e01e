"""Child processes for work that may hang or swell: untrusted code, and untrusted files.

A worker is a script beside `pool`, which exchanges lines of JSON. It imports nothing of ours, so
that it starts quickly.
"""
