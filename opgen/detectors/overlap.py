"""Wrong results when a destination shares memory with another tensor, or with itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from opgen.detectors.call import Call
from opgen.detectors.observation import Depth
from opgen.detectors.run import Pair
from opgen.detectors.variants import Variants
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, TensorSpec
from opgen.inputs.strides import CONTIGUOUS
from opgen.repro.helpers.common import Function
from opgen.repro.helpers.comparing import Difference
from opgen.repro.terms import parameter


class Overlap(Variants):
    """To refuse such a call is right."""

    kinds: ClassVar[tuple[Kind, ...]] = (Kind.BREAKS_ON_OVERLAP,)
    depth = Depth.THOROUGH
    during = "with a destination that overlaps an argument"
    makes_valid_calls = False

    def applies(self) -> bool:
        return bool(self.op.schema.outs) and super().applies()

    def pairs(self, call: Call) -> Iterator[Pair]:
        overlaps = list(self._overlaps(call.case))
        for pair in self.agreeing(call) if overlaps else ():
            for out, source in overlaps:
                actual = pair.actual.through(with_one_tensor, parameter(out), parameter(source))
                effect = Effect(Kind.BREAKS_ON_OVERLAP, source)
                yield pair._replace(
                    effect=effect, circumstance=f"with {out}={source}", actual=actual
                )

    def agreeing(self, call: Call) -> list[Pair]:
        """The pairs of a call that is right as it stands."""
        pairs = [] if call.is_random else list(self.to_baseline(call))
        return [] if any(map(call.differs, pairs)) else pairs

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect | None:
        weighed = super().weigh(call, pair, found)
        return None if weighed and weighed.marginal else weighed

    def _overlaps(self, case: Case) -> Iterator[tuple[str, str]]:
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


class SelfOverlap(Overlap):
    """Gives an in-place form a `self` whose rows are one piece of memory, as `expand` makes it."""

    kinds = (Kind.BREAKS_ON_EXPANDED,)
    depth = Depth.DEEP
    during = "with an expanded destination"

    def applies(self) -> bool:
        op = self.op
        is_inplace = op.schema.is_inplace and op.domain.written[:1] == op.domain.names[:1]
        return bool(op.kernels and op.twin) and is_inplace and "inplace_view" not in op.tags

    def pairs(self, call: Call) -> Iterator[Pair]:
        name = self.op.domain.names[0]
        spec = call.case[name]
        if isinstance(spec, TensorSpec) and spec.layout == "dense" and spec.shape[:1] >= (2,):
            expanded: Case = {name: spec._replace(strides="expanded")}
            for pair in self.agreeing(call):
                yield Pair(
                    Effect(Kind.BREAKS_ON_EXPANDED, name),
                    f"with the rows of {name} in one place",
                    replace(pair.expected, case=pair.expected.case | expanded),
                    replace(pair.actual, case=call.case | expanded),
                    exempt=pair.exempt,
                )


def with_one_tensor(op: Function, out: str, source: str) -> Function:
    """The op, given `source` for `out` too. What it leaves there is copied to the real `out`."""

    def call(**values: Any) -> Any:
        result = op(**values | {out: values[source]})
        values[out][...] = values[source]
        return result

    return call
