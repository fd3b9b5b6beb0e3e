"""Wrong results when one tensor is both an input and the destination."""

from collections.abc import Iterator

from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.differential import Differential
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, TensorSpec
from opgen.inputs.strides import CONTIGUOUS
from opgen.repro.script import Script


class Overlap(Differential):
    kinds = (Kind.BREAKS_ON_OVERLAP,)
    depth = Depth.THOROUGH

    def applies(self) -> bool:
        return bool(self.op.schema.outs) and super().applies()

    def check(self, call: Call) -> Iterator[Observation]:
        if not self.is_comparable(call) or call.returned.drew or call.drew_from_stray:
            return
        for out, source in self._pairs(call.case):
            values = call.runner.builder.build(call.case)
            values[out] = values[source]
            try:
                returned = call.runner.call_on(self.op.callee, self.op.schema, values)
            except KernelError:  # To refuse is right.
                continue
            found = self.first_difference(call, returned)
            if found and not self.first_difference(call, call.returned):
                effect = Effect(Kind.BREAKS_ON_OVERLAP, source)
                detail = f"with {out}={source}, {found.detail}"
                yield found._replace(effect=effect, detail=detail, note=out)

    def _pairs(self, case: Case) -> Iterator[tuple[str, str]]:
        """Each destination, with each input that could be passed for it."""
        dense = {n: s for n, s in case.items() if isinstance(s, TensorSpec) and s.layout == "dense"}
        for out in (out.name for out in self.op.schema.outs if out.name in dense):
            for name, spec in dense.items() if dense[out].numel > 1 else ():
                fits = spec[:2] == dense[out][:2] and spec.strides in CONTIGUOUS
                if fits and name not in self.op.domain.written:
                    yield out, name

    def assertion(self, seen: Observation, script: Script, *before_the_call: str) -> None:
        out, source = map(script.variable, (str(seen.note), seen.effect.argument))
        super().assertion(seen, script, f"{out} = {source}")
