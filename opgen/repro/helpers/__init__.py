"""Functions that reproducers call. A script gets a copy of the source of those that it names."""
