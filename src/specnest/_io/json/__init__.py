"""The spec file format."""
