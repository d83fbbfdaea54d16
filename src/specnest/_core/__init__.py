"""Specs, nests and errors. Needs NumPy and the standard library only."""
