"""Containers, and the structure of a nest apart from its leaves."""
