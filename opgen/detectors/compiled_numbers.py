"""Numbers among the results that a fake kernel fixes, and the compiler then takes as known."""

from collections.abc import Iterator

from opgen.detectors import prediction
from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.compiled import Compiled
from opgen.detectors.observation import Observation
from opgen.effects import Kind
from opgen.targets.base import LoadedOp


class CompiledNumbers(Compiled):
    """Few calls are compiled, so this picks those on which the fake kernel gives another number."""

    kinds = (Kind.COMPILED_DIFFERS,)
    depth = Depth.THOROUGH

    def __init__(self, op: LoadedOp) -> None:
        super().__init__(op)
        # Where the op breaks the graph, the fake kernel's number is never used.
        self._is_used: bool | None = None

    def applies(self) -> bool:
        has_numbers = not all(result.is_tensor for result in self.op.schema.returns)
        return (
            super().applies() and has_numbers and bool(self.op.kernels and self.op.kernels.has_fake)
        )

    def check(self, call: Call) -> Iterator[Observation]:
        if self._is_used is False or not prediction.is_predictable(call.case):
            return
        real = self._steady_numbers(call)
        wrong = [
            (p, n) for p, n in prediction.on_fakes(call).numbers.items() if real.get(p, n) != n
        ]
        if not wrong or not self._is_fit(call):
            return
        if self._is_used is None:
            found = self._mismatch(call)
            self._is_used = bool(found and found.note)
        if self._is_used:
            path, claimed = wrong[0]
            yield self._other_number(path, claimed, real[path])
