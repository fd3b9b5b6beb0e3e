"""The dataflow analysis that follows a tensor argument to a write."""
