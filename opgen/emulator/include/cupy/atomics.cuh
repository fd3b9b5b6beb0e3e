// Stands in for CuPy's header of this name. The host's atomics take every type already.
