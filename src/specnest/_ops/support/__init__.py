"""What the operations share: reading arguments and data, and the fast paths."""
