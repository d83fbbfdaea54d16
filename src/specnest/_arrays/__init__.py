"""Computing with one array, written once against the backend protocol."""
