"""Reproducers written by opgen 0.1 import `load_operator` from here."""

from opgen.targets.library import load_operator

__all__ = ["load_operator"]
