"""The kernels of the ops in the registry."""
