"""Imported beside `planted.py`, this hides its kernels from the tracer, as compiled ones are."""

from opgen.executor.tracer import FOREIGN

FOREIGN.add("planted")
