"""The way back to the specs of other libraries. `specnest.as_spec` is the way in."""
