"""Declarations in C++ and CUDA files."""
