"""The drop-in's name for `registry.library_of`."""

from specnest._core.registry import library_of as source_of

__all__ = ["source_of"]
