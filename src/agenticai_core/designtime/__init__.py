"""Older import paths, kept so that existing programs work. The code is in `onceward`."""
