"""Inline tools, whose code is the body of a JavaScript or Python function given as text.

The code runs in another process, and keeps no state between calls. The interpreters' libraries are
imported only when a tool needs them.
"""
