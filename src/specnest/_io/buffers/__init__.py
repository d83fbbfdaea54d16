"""Where `allocate` keeps its arrays: in files, or in shared memory."""
