"""Import paths that are kept for programs which use them. The code is in `onceward`."""
