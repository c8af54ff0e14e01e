"""A body of JavaScript or Python as a tool. It runs in another process, and keeps no state."""
