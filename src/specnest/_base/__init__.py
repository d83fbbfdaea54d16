"""The words that every layer uses: errors, dtypes, dims, bounds, caches and tracing marks."""

from specnest._base import forking  # noqa: F401  (as early as can be, since it acts on import)
