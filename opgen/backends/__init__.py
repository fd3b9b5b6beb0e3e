"""NumPy, CuPy and torch behind one small protocol."""
