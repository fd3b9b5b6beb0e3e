"""The kernels of the `demo` library, whose ops are declared in registry/."""
