"""Runs Triton kernels from their typed IR, with NumPy and under the sanitizer."""
