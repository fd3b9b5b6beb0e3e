"""CUDA kernels: built from a scalar body, launched through CuPy, or run on the host."""
