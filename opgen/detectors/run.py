"""A run: one call and all that surrounds it, as data. A pair: two runs that must agree."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import NamedTuple

from opgen.effects import NOISY_TAG, Effect
from opgen.inputs.case import Case
from opgen.repro.helpers.common import in_a_new_process
from opgen.repro.helpers.comparing import Exemption, Outputs, disagreement, outputs_of
from opgen.repro.terms import ELEMENTS, OP, Apply, Helper, Term, arguments

_REPEATS_OF_THE_NOISY = 12


@dataclass(frozen=True)
class Run:
    """A call of `via` on a case. `outputs` has a name for each label that is then read.

    New memory holds the byte `fill`, in blocks of these `sizes` too. The arguments that are
    `zeroed` have zeros in their guard bands. With `on_host`, a CuPy op gets NumPy arrays. One that
    `is_isolated` has a process to itself.
    """

    case: Case
    outputs: dict[str, str]
    via: Term = OP
    fill: int | None = None
    sizes: tuple[int, ...] = ()
    zeroed: tuple[str, ...] = ()
    on_host: bool = False
    is_isolated: bool = False

    def through(self, route: Term, *terms: Term) -> "Run":
        """The run with `route(via, *terms)` in the place of the op."""
        return replace(self, via=Apply(route, self.via, *terms))

    def is_the_call_of(self, other: "Run") -> bool:
        """Whether the two differ at most in what is read."""
        return vars(self) | {"outputs": None} == vars(other) | {"outputs": None}

    @property
    def function(self) -> Term:
        if self.fill is None:
            return self.via
        return Apply(Helper("with_new_memory"), self.via, self.fill, list(self.sizes))

    def term(self, name: str) -> Apply:
        """A function that makes the call and returns its outputs."""
        given = "arguments" if name == "expected" else f"{name}_arguments"
        inputs = arguments(self.case, given, self.zeroed, self.on_host)
        run = Apply(outputs_of, self.function, inputs, ELEMENTS, self.outputs)
        return (Apply(in_a_new_process, run) if self.is_isolated else run).named(name)


class Pair(NamedTuple):
    """Two runs that differ in one factor, which the `circumstance` names: "with a strided `x`".

    If that factor is the content of memory, the pair `is_about_memory`. Elements that `exempt`
    marks may differ. `known` are the outputs of `expected`, if it has been run. A `tolerance`
    replaces that of the call.
    """

    effect: Effect
    circumstance: str
    expected: Run
    actual: Run
    is_about_memory: bool = False
    exempt: Exemption | None = None
    known: Outputs | None = None
    tolerance: float | None = None

    def claim(self, tolerance: float, tags: Container[str]) -> Apply:
        """Its value is the `Difference` between the runs, if there is one beyond noise."""
        options: dict[str, Term] = {"exempt": self.exempt} if self.exempt else {}
        # glibc now and then hands out a small block without the fill, which looks like noise.
        if self.expected.fill != self.actual.fill:
            options["retries"] = 1
        if not self.is_about_memory:
            control = replace(self.expected, fill=0, zeroed=tuple(self.expected.case))
            options["control"] = control.term("control")
        if NOISY_TAG in tags:
            options["repeats"] = _REPEATS_OF_THE_NOISY
        runs = self.expected.term("expected"), self.actual.term("actual")
        return Apply(disagreement, *runs, tolerance, **options)
