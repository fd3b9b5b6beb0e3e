"""The checks of what `torch.compile` relies on: fake kernels, symbolic sizes and graphs."""
