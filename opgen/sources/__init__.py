"""Where declarations come from. Every source is read into the same `Op`."""
