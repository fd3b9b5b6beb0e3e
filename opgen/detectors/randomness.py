"""Draws of random numbers."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.effects import RANDOM_TAG, Effect, Kind
from opgen.inputs.case import Token
from opgen.repro.helpers.common import Arguments, Function, KernelError
from opgen.repro.helpers.comparing import Outputs, differences
from opgen.repro.terms import OP, Apply, Helper, arguments, parameter

# A draw among few outcomes often gives the same one twice.
_DRAWS, _DRAWS_IN_A_SCRIPT = 10, 50


class Draws(Detector):
    """Sees the library's default generator move, or one that was passed in."""

    kinds = (Kind.DRAWS,)

    def applies(self) -> bool:
        return RANDOM_TAG not in self.op.tags

    def check(self, call: Call) -> Iterator[Observation]:
        if call.returned.drew:
            given = [parameter(n) for n, value in call.case.items() if value == Token("Generator")]
            claim = Apply(draws, OP, arguments(call.case), given, Helper("random_state"))
            yield Observation(Effect(Kind.DRAWS), "the generator's state changed", claim)


class StrayDraws(Draws):
    """Sees any other generator of a Python kernel move, and the outputs change with it."""

    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if call.drew_from_stray and not call.returned.drew:
            run = call.run.term("expected")
            with suppress(KernelError):
                if label := call.value(Apply(varying_output, run, _DRAWS)):
                    detail = f"a generator moved, and two equal calls gave another {label}"
                    claim = Apply(varying_output, run, _DRAWS_IN_A_SCRIPT)
                    yield Observation(Effect(Kind.DRAWS), detail, claim)


def draws(op: Function, arguments: Arguments, generators: list[str], state: Function) -> bool:
    values = arguments()
    given: list[Any] = [values[name] for name in generators]
    before = state(*given)
    op(**values)
    return bool(state(*given) != before)


def varying_output(run: Callable[[], Outputs], calls: int) -> str | None:
    first = run()
    return next((found.label for _ in range(calls) for found in differences(run(), first, 0)), None)
