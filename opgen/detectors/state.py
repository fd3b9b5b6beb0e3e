"""Results that depend on earlier calls."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from opgen.backends.base import UnreadableTensorError
from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compare import Difference, Product
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, Returned
from opgen.dtypes import is_inexact
from opgen.effects import RANDOM_TAG, Effect, Kind
from opgen.inputs import fills
from opgen.inputs.case import (
    SOURCE,
    Case,
    Given,
    Place,
    TensorSpec,
    Token,
    elements,
    leaves,
    map_with_paths,
    specs_of,
)
from opgen.inputs.strides import place
from opgen.repro.script import Script

_LARGEST_CASE = 1 << 14


class Refill(NamedTuple):
    """The op is called on `first`, whose tensors at `places` then get the values of `second`."""

    first: Case
    second: Case
    places: tuple[Place, ...]


class Earlier(NamedTuple):
    """Calls that, made first in a new process, change what the op returns."""

    cases: Sequence[Case]


class State(Detector):
    """Calls the op on other values in the same tensors first, as the step before in a loop does.

    That shows a cache that goes by address, and whatever one call leaves for the next.
    """

    kinds = (Kind.REMEMBERS,)
    depth = Depth.EXTENDED

    def applies(self) -> bool:
        """A CUDA kernel answers to its reference, whatever came before."""
        return not (self.op.domain.written or RANDOM_TAG in self.op.tags or self.op.reference)

    def check(self, call: Call) -> Iterator[Observation]:
        if not is_pure(call):
            return
        for refill in self._refills(call.case, call.runner.builder.seed):
            with suppress(KernelError):
                if (found := self._after(call, refill)) and not self._is_excused(call, found):
                    what = " on other values in the same tensors" if refill.places else ""
                    yield remembered(found, f"after a call{what}", refill)
                    return

    def _refills(self, case: Case, seed: int) -> Iterator[Refill]:
        """Other floats, and then other integers. PyTorch's own ops get only the first."""
        other, places = _with_other_values(case, seed, floats=True)
        yield Refill(other, case, places)
        if self.op.is_builtin:
            return
        if places:  # A cache may hold these very values for an address already.
            yield Refill(case, other, places)
        other, places = _with_other_values(case, seed, floats=False)
        if places:
            yield from (Refill(other, case, places), Refill(case, other, places))

    def _after(self, call: Call, refill: Refill) -> Difference | None:
        op, runner = self.op, call.runner
        # Each stays alive, so that no two have one address.
        second = Returned(runner.builder.build(refill.second), None)
        given = Returned(runner.builder.build(refill.first), None)

        def results(arguments: Returned) -> list[Product]:
            with runner.garbage(like=call.outputs):
                returned = runner.call_on(op.callee, op.schema, arguments.values)
            return runner.products(returned, Place(""))

        is_known = op.is_builtin and refill.second is call.case
        expected = call.outputs if is_known else results(second)
        results(given)
        for at in refill.places:
            given.at(at)[...] = second.at(at)
        return compare.first_difference(results(given), expected, specs_of(call.case))

    def _is_excused(self, call: Call, found: Difference) -> bool:
        """Whether it is the fault of memory that was never written, or is no fault."""
        return (
            compare.holds_address(found.actual, found.expected)
            or call.garbage_difference is not None
        )

    def assertion(self, seen: Observation, script: Script) -> None:
        note, output = seen.note, f"elements({script.at(seen.place)})"
        call = f"result = {script.call()}"
        if isinstance(note, Earlier):
            script.block("def forward():", *script.inputs(), call, f"return {output}")
            script.add("", "", "expected = in_a_new_process(forward)")
            for case in note.cases:
                script.add(*script.inputs(case), f"raised_by(lambda: {script.call()})", "")
            script.add("actual = forward()")
        else:
            assert isinstance(note, Refill)
            tensors = list(map(script.at, note.places))
            script.add(*script.inputs(note.second), call, f"expected = {output}")
            script.add(f"first = [{', '.join(tensors)}]", "", *script.inputs(note.first))
            script.add(script.call(), *(f"{t}[...] = first[{i}]" for i, t in enumerate(tensors)))
            script.add(call, f"actual = {output}")
        script.claim(compare.agreement(seen.tolerance), seen.detail)


def remembered(found: Difference, when: str, note: Refill | Earlier) -> Observation:
    effect, detail, at = Effect(Kind.REMEMBERS), f"{when}, {found}", found.actual.place
    return Observation(effect, detail, at, tolerance=found.allowed, detector="State", note=note)


def is_pure(call: Call) -> bool:
    """Whether nothing else that the call did, or was given, could make two calls differ."""
    if call.returned.drew or call.drew_from_stray or call.writes or not call.results:
        return False
    # An object from a sample is shared by all calls, and may rightly have state.
    values = (value for each in call.case.values() for _, value in leaves(each))
    has_object = any(isinstance(value, Token) and value.kind == SOURCE for value in values)
    is_dense = all(spec.layout == "dense" for spec in specs_of(call.case))
    return is_dense and not has_object and elements(call.case) <= _LARGEST_CASE


def pure_results(call: Call) -> tuple[Product, ...]:
    """The values of its results, if they should be the same in any process."""
    with suppress(UnreadableTensorError):
        return tuple(call.outputs) if is_pure(call) and not call.garbage_difference else ()
    return ()


def _with_other_values(case: Case, seed: int, floats: bool) -> tuple[Case, tuple[Place, ...]]:
    """Floats stay within their range. Integers may be indices, so they only change places."""
    places = []

    def changed(name: str, path: tuple[int, ...], spec: TensorSpec) -> TensorSpec:
        is_expanded = place(spec.shape, spec.strides).stored != spec.shape
        if is_expanded or not spec.numel or is_inexact(spec.dtype) != floats:
            return spec
        period = fills.period(spec.fill, spec.shape, spec.dtype, fills.fill_seed(seed, name, path))
        values = np.resize(period, spec.shape or 1)
        if not floats and (np.diff(values.ravel().astype(np.int64)) >= 0).all():
            return spec  # They may be offsets.
        places.append(Place(name, path))
        other = (values * 0.5 + 0.125).round(4) if floats else np.roll(values, 1, axis=0)
        return spec._replace(fill=Given.of(other))

    other = {name: map_with_paths(value, partial(changed, name)) for name, value in case.items()}
    return other, tuple(places)
