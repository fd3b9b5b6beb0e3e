"""Wrong results when a destination shares memory with another tensor, or with itself."""

from collections.abc import Iterator
from dataclasses import replace

from opgen.detectors.base import Depth
from opgen.detectors.call import Call
from opgen.detectors.differential import Differential
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, TensorSpec, map_specs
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
        """Each destination, with each input or earlier destination that could be passed for it."""
        dense = {n: s for n, s in case.items() if isinstance(s, TensorSpec) and s.layout == "dense"}
        outs = [out.name for out in self.op.schema.outs if out.name in dense]
        for index, out in enumerate(outs):
            # Only PyTorch has the convention that a kernel refuses one tensor as two destinations.
            earlier = outs[:index] if self.op.kernels else []
            for name, spec in dense.items() if dense[out].numel > 1 else ():
                fits = spec[:2] == dense[out][:2] and spec.strides in CONTIGUOUS
                if fits and (name in earlier or name not in self.op.domain.written):
                    yield out, name

    def assertion(self, seen: Observation, script: Script, *before_the_call: str) -> None:
        out, source = map(script.variable, (str(seen.note), seen.effect.argument))
        super().assertion(seen, script, f"{out} = {source}")


class SelfOverlap(Differential):
    """Gives an in-place form a `self` whose rows are one piece of memory, as `expand` makes it."""

    kinds = (Kind.BREAKS_ON_EXPANDED,)
    depth = Depth.DEEP

    def applies(self) -> bool:
        op = self.op
        is_inplace = op.schema.is_inplace and op.domain.written[:1] == op.domain.names[:1]
        return bool(op.kernels and op.twin) and is_inplace and "inplace_view" not in op.tags

    def check(self, call: Call) -> Iterator[Observation]:
        name = self.op.domain.names[0]
        spec = call.case[name]
        if not isinstance(spec, TensorSpec) or spec.layout != "dense" or spec.shape[:1] < (2,):
            return
        is_random = call.returned.drew or call.drew_from_stray
        if is_random or not self.is_comparable(call) or self.first_difference(call, call.returned):
            return
        case = self._expanded(call.case)
        try:
            returned = call.runner.call(self.op.callee, self.op.schema, case)
            expected = self.baseline.call(call.runner, case)
        except KernelError:  # To refuse is right.
            return
        other = replace(call, case=case, returned=returned, expected=expected)
        if (found := self.first_difference(other, returned)) and not found.effect.marginal:
            detail = f"with the rows of {name} in one place, {found.detail}"
            yield found._replace(effect=Effect(Kind.BREAKS_ON_EXPANDED, name), detail=detail)

    def _expanded(self, case: Case) -> Case:
        name = self.op.domain.names[0]
        return case | {name: map_specs(case[name], lambda spec: spec._replace(strides="expanded"))}

    def assertion(self, seen: Observation, script: Script, *before_the_call: str) -> None:
        script.case = self._expanded(script.case)
        super().assertion(seen, script)
