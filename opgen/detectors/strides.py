"""Kernels that take a strided tensor, and treat it as a contiguous one."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from opgen.detectors import compare, margins
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compare import Product
from opgen.detectors.observation import Observation
from opgen.detectors.runner import OTHER_GARBAGE, USUAL_GARBAGE, KernelError, Returned
from opgen.effects import CONTIGUOUS_TAG, Effect, Kind
from opgen.inputs import fills
from opgen.inputs.case import Case, Given, Place, TensorSpec, map_with_paths, specs_in, specs_of
from opgen.inputs.strides import is_contiguous, place
from opgen.repro.script import Script


class Strides(Detector):
    """Compares a call on strided tensors with one on contiguous copies of them."""

    kinds = (Kind.IGNORES_STRIDES,)
    depth = Depth.THOROUGH

    def applies(self) -> bool:
        """A CUDA kernel answers to its reference under any strides, and a view op is about them."""
        is_excused = not self.op.tags.isdisjoint({CONTIGUOUS_TAG, "inplace_view"})
        return not is_excused and not self.op.reference

    def check(self, call: Call) -> Iterator[Observation]:
        case = call.case
        names = [n for n in self.op.domain.names if any(map(_is_strided, specs_in(case[n])))]
        if not names or not self._is_comparable(call):
            return
        dense = contiguous(case, names, call.runner.builder.seed)
        expected = _outputs(call, dense)
        if not expected or not compare.first_difference(call.outputs, expected, specs_of(case)):
            return
        # Outputs that change with the memory around them, or by themselves, prove nothing.
        if compare.first_unequal(expected, _outputs(call, dense, OTHER_GARBAGE[0]) or []):
            return
        for name in names:
            alone = dense | {name: case[name]}
            found = compare.first_difference(_outputs(call, alone) or [], expected, specs_of(case))
            if found and not _is_marginal(call, dense, found):
                detail = f"with a strided `{name}`, {found}"
                effect, at = Effect(Kind.IGNORES_STRIDES, name), found.actual.place
                yield Observation(effect, detail, at, tolerance=found.allowed, note=(dense, alone))

    def _is_comparable(self, call: Call) -> bool:
        """Strides pick the loop, and loops may differ in their draws, and on overflow and NaN."""
        is_random = call.returned.drew or call.drew_from_stray
        is_extreme = any(spec.fill in fills.EXTREME_FILLS for spec in specs_of(call.case))
        # Elements that share memory cannot hold what a contiguous tensor is given.
        written = (spec for name in self.op.domain.written for spec in specs_in(call.case[name]))
        is_undeclared = any(
            seen.effect.kind is Kind.WRITES and seen.place.name not in self.op.domain.written
            for seen in call.writes
        )
        return not (is_random or is_extreme or is_undeclared or any(map(_is_expanded, written)))

    def assertion(self, seen: Observation, script: Script) -> None:
        assert isinstance(seen.note, tuple)
        for variable, case in zip(("expected", "actual"), seen.note, strict=True):
            script.add(*script.inputs(case), f"result = {script.call()}")
            script.add(f"{variable} = elements({script.at(seen.place)})", "")
        script.claim(compare.agreement(seen.tolerance), seen.detail)


def contiguous(case: Case, names: Collection[str], seed: int) -> Case:
    """The case with the same values in those arguments, laid out contiguously."""

    def copy(name: str, path: tuple[int, ...], spec: TensorSpec) -> TensorSpec:
        if _is_expanded(spec):
            stored = place(spec.shape, spec.strides).stored
            period = fills.period(spec.fill, stored, spec.dtype, fills.fill_seed(seed, name, path))
            values = np.broadcast_to(np.resize(period, stored), spec.shape)
            spec = spec._replace(fill=Given.of(values))
        return spec._replace(strides="padded") if _is_strided(spec) else spec

    return case | {name: map_with_paths(case[name], partial(copy, name)) for name in names}


def _is_strided(spec: TensorSpec) -> bool:
    return spec.layout in ("dense", "parameter") and not is_contiguous(spec.shape, spec.strides)


def _is_expanded(spec: TensorSpec) -> bool:
    return bool(spec.numel) and place(spec.shape, spec.strides).stored != spec.shape


def _outputs(call: Call, case: Case, garbage: int = USUAL_GARBAGE) -> list[Product] | None:
    runner, zeroed = call.runner, case if garbage != USUAL_GARBAGE else ()
    with suppress(KernelError), runner.garbage(garbage, call.outputs):
        returned = runner.call(call.op.callee, call.op.schema, case, zeroed)
        return runner.products(returned, *call.output_places)
    return None


def _is_marginal(call: Call, dense: Case, found: compare.Difference) -> bool:
    """Whether another order of summation, or of equal elements, accounts for the difference."""
    runner, (actual, expected, wrong, _) = call.runner, found
    if wrong is None:
        return False
    inputs = runner.products(Returned(runner.builder.build(dense), None), *map(Place, dense))
    if margins.is_tie(actual, expected, inputs):
        return True
    nudged = (_outputs(call, case) or [] for case in margins.nudged(dense, runner.builder.seed))
    beside = [each for outputs in nudged for each in outputs if each.place == expected.place]
    return margins.is_unstable(actual, expected, beside, wrong)
