"""A random CUDA kernel whose outputs are not distributed as those of its reference."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

from opgen.detectors.base import Detector
from opgen.detectors.baseline import baseline_of
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Token, fingerprint, specs_in, specs_of
from opgen.inputs.fills import EXTREME_FILLS
from opgen.repro.helpers.common import KernelError
from opgen.repro.helpers.distributions import other_distribution, with_one_generator
from opgen.repro.terms import OP, SEED, Apply, parameter
from opgen.targets.base import LoadedOp

# A comparison takes nearly 200 calls, and is the keener the more elements each has.
_LARGE, _LARGEST, _GROWTH = 64, 5000, 4
_MOST_SMALL, _MOST_LARGE = 6, 12


class Distributions(Detector):
    kinds = (Kind.BACKEND_DIFFERS,)
    depth = Depth.USUAL

    def __init__(self, op: LoadedOp, is_brief: bool = False) -> None:
        super().__init__(op, is_brief)
        self._seen: dict[Hashable, Observation | None] = {}
        self._largest: Counter[Hashable] = Counter()
        self._made: Counter[bool] = Counter()

    def applies(self) -> bool:
        return bool(self.op.reference)

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.expected or not (call.expected.drew or call.is_random):
            return
        key = fingerprint(call.case)
        if key not in self._seen and self._is_worth_it(call):
            with suppress(KernelError):
                self._seen[key] = self._compare(call)
        if seen := self._seen.get(key):
            yield seen

    def _is_worth_it(self, call: Call) -> bool:
        """Whether the call has other options or dtypes than those compared, or is much larger."""
        size = max((each.size for each in call.outputs.values()), default=0)
        is_large = size >= _LARGE
        is_extreme = any(spec.fill in EXTREME_FILLS for spec in specs_of(call.case))
        is_spent = self._made[is_large] >= (_MOST_LARGE if is_large else _MOST_SMALL)
        options = tuple(
            tuple(spec.dtype for spec in specs_in(value)) or repr(value)
            for value in call.case.values()
        )
        if is_extreme or is_spent or not _GROWTH * self._largest[options] < size <= _LARGEST:
            return False
        self._largest[options] = size
        self._made[is_large] += 1
        return True

    def _compare(self, call: Call) -> Observation | None:
        baseline = baseline_of(self.op)
        assert baseline
        names = [
            parameter(name) for name, value in call.case.items() if value == Token("Generator")
        ]
        expected = baseline.run(call.case).through(with_one_generator, names).term("expected")
        actual = replace(call.run, via=OP).through(with_one_generator, names).term("actual")
        claim = Apply(other_distribution, expected, actual, call.tolerance, SEED)
        detail = call.value(claim)
        return Observation(Effect(Kind.BACKEND_DIFFERS), detail, claim) if detail else None
