"""Builds CUDA C++ for the CPU, and runs it with a check on each load, store and barrier."""
