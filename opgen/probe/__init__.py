"""Find inputs for an op, call it, and observe what it does."""
