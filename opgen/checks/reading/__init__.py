"""The rules that only read declarations."""
