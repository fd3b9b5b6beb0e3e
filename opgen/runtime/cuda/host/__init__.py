"""Runs CUDA kernels on the CPU, under a sanitizer, with NumPy standing in for CuPy."""
