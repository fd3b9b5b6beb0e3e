"""Run a reproducer in this process."""

import traceback
from enum import Enum, auto

from opgen.executor import heap

_NAME = "<reproducer>"


class Proof(Enum):
    FAILS = auto()  # on its own `assert`, as it should
    PASSES = auto()
    IS_NOISY = auto()  # its runs varied too much for a verdict
    BREAKS = auto()


def run_script(script: str, scatter: int = 0) -> Proof:
    """Each `scatter` other than 0 lays the heap out in another way."""
    try:
        with heap.scattered(scatter):
            # PYTHONOPTIMIZE would take out the `assert`.
            exec(compile(script, _NAME, "exec", optimize=0), {"__name__": "__main__"})
    except Exception as error:
        if traceback.extract_tb(error.__traceback__)[-1].filename != _NAME:
            return Proof.BREAKS
        # The script has its own copy of each class.
        by_name = {"AssertionError": Proof.FAILS, "NoVerdict": Proof.IS_NOISY}
        return by_name.get(type(error).__name__, Proof.BREAKS)
    return Proof.PASSES
