"""Read a live Python function for what its arguments must be, without calling it."""
