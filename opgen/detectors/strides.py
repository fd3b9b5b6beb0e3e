"""Kernels that take a strided tensor, and treat it as a contiguous one."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from opgen.detectors import margins
from opgen.detectors.base import Relation
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.run import Pair
from opgen.effects import CONTIGUOUS_TAG, Effect, Kind
from opgen.inputs import fills
from opgen.inputs.case import Case, Given, TensorSpec, map_with_paths, specs_in, specs_of
from opgen.inputs.strides import is_contiguous, place
from opgen.repro.helpers.common import KernelError
from opgen.repro.helpers.comparing import Difference


class Strides(Relation):
    """Compares a call on strided tensors with one on contiguous copies of them."""

    kinds = (Kind.IGNORES_STRIDES,)

    def applies(self) -> bool:
        """A CUDA kernel answers to its reference under any strides, and a view op is about them."""
        is_excused = not self.op.tags.isdisjoint({CONTIGUOUS_TAG, "inplace_view"})
        return not is_excused and not self.op.reference

    def check(self, call: Call) -> Iterator[Observation]:
        names = strided_among(self.op.domain.names, call.case)
        if names and self._is_comparable(call):
            with suppress(KernelError):
                if call.differs(self._pair(call, names, "")):
                    yield from super().check(call)
                else:
                    yield Observation(Effect(Kind.FOLLOWS_STRIDES))

    def pairs(self, call: Call) -> Iterator[Pair]:
        names = strided_among(self.op.domain.names, call.case)
        return (self._pair(call, names, name) for name in names)

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect | None:
        """Another order of summation, or of equal elements, is no fault."""
        return None if margins.is_marginal(call, pair.expected, found) else pair.effect

    def _pair(self, call: Call, names: list[str], alone: str) -> Pair:
        """With all these arguments contiguous, and with one of them or all as they were."""
        dense = contiguous(call.case, names, call.runner.seed)
        strided = dense | {alone: call.case[alone]} if alone else call.case
        runs = replace(call.run, case=dense), replace(call.run, case=strided)
        return Pair(Effect(Kind.IGNORES_STRIDES, alone), f"with a strided `{alone}`", *runs)

    def _is_comparable(self, call: Call) -> bool:
        """Strides pick the loop, and loops may differ in their draws, and on overflow and NaN."""
        is_extreme = any(spec.fill in fills.EXTREME_FILLS for spec in specs_of(call.case))
        # Elements that share memory cannot hold what a contiguous tensor is given.
        written = (
            s for n in (*call.changed, *self.op.domain.written) for s in specs_in(call.case[n])
        )
        return not (call.is_random or is_extreme or any(map(is_expanded, written)))


def strided_among(names: Collection[str], case: Case) -> list[str]:
    return [name for name in names if any(map(_is_strided, specs_in(case[name])))]


def contiguous(case: Case, names: Collection[str], seed: int) -> Case:
    """The case with the same values in those arguments, laid out contiguously."""

    def copy(name: str, path: tuple[int, ...], spec: TensorSpec) -> TensorSpec:
        if is_expanded(spec):
            stored = place(spec.shape, spec.strides).stored
            period = fills.period(spec.fill, stored, spec.dtype, fills.fill_seed(seed, name, path))
            values = np.broadcast_to(np.resize(period, stored), spec.shape)
            spec = spec._replace(fill=Given.of(values))
        return spec._replace(strides="padded") if _is_strided(spec) else spec

    return case | {name: map_with_paths(case[name], partial(copy, name)) for name in names}


def _is_strided(spec: TensorSpec) -> bool:
    return spec.layout in ("dense", "parameter") and not is_contiguous(spec.shape, spec.strides)


def is_expanded(spec: TensorSpec) -> bool:
    return bool(spec.numel) and place(spec.shape, spec.strides).stored != spec.shape
