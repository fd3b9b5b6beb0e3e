"""Declarations in Python files."""
