"""The operations, each written once against the backend protocol."""
