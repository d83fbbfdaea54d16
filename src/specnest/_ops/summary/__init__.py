"""Statistics of each element of a nest, which can be merged."""

from specnest._ops.summary.stats_files import read_stats_file
from specnest._ops.summary.summarize import summarize, summarize_pieces
from specnest._ops.summary.summary import Summary

__all__ = ["Summary", "read_stats_file", "summarize", "summarize_pieces"]
