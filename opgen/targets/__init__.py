"""An op bound to its kernels."""
