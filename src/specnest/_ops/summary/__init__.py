"""Statistics of each element of a nest, which can be merged."""

from specnest._ops.summary.result import Summary
from specnest._ops.summary.summarize import summarize, summarize_pieces

__all__ = ["Summary", "summarize", "summarize_pieces"]
