"""The words that every layer uses: errors, dtypes, dims, bounds, caches and tracing marks."""
