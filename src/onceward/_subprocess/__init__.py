"""Worker processes for jobs that may hang or exhaust memory: untrusted code and untrusted files.

Each kind of worker is a script in this package, which `pool` starts and exchanges lines of JSON
with. A worker script imports nothing from the rest of Onceward, so that it starts quickly.
"""
