"""Trace the writes of Python and Triton kernels, by reading them."""
