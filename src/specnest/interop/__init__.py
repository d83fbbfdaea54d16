"""Other libraries' specs, one file a library. `specnest.as_spec` reads them all."""
