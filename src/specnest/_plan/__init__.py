"""What follows from a nest of specs, and how a value is read against that."""
