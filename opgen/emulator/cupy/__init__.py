"""Runs CuPy kernels on the CPU, with NumPy standing in for CuPy."""
