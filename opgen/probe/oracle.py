"""Hold a call against what should agree with it: its twin, its reference, its fake kernel."""

from collections.abc import Iterator
from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np

from opgen.backends.base import Subject
from opgen.backends.numpy_backend import NumpyBackend
from opgen.probe import compare, heap, margins
from opgen.probe.bench import Bench, Call
from opgen.probe.build import split
from opgen.probe.case import Case, Place, TensorSpec, Value, specs_in, specs_of
from opgen.probe.compare import Product
from opgen.probe.effects import Effect, Kind
from opgen.probe.fills import EXTREME_FILLS
from opgen.probe.layouts import CONTIGUOUS, UNSIZED
from opgen.probe.margins import Mask
from opgen.probe.observe import Sighting
from opgen.probe.reader import KernelReader
from opgen.probe.standard import Standard, standard_of, twin_standard


class Oracle:
    def __init__(self, bench: Bench, subject: Subject) -> None:
        self.bench, self.subject, self.schema = bench, subject, subject.schema
        self.reader: KernelReader | None = None
        on_gpu = subject.reference and bench.backend.device != "cpu"
        self._home = Bench(NumpyBackend(), bench.builder.seed) if on_gpu else bench
        self._twin, self._standard = twin_standard(subject), standard_of(subject)
        self._places = self._standard.places if self._standard else []
        self._kind = Kind.BACKEND_DIFFERS if subject.reference else Kind.DIFFERS

    def fit(self, case: Case) -> tuple[Case, Call | None]:
        """The case with out= arguments that fit its results, and the call to compare it with."""
        expected = None
        if self._twin and self.schema.outs:
            expected = self._call(self._twin, case)
            case = case | {
                ours.name: self._like(expected.at(theirs), specs_in(case[ours.name]))
                for ours, theirs in self._twin.places
                if ours.name and self.schema.argument(ours.name).is_out
            }
        if self._standard and (self.subject.reference or not expected):
            try:
                expected = self._call(self._standard, case)
            except Exception:
                # An in-place form may take what its twin refuses. A CUDA kernel trusts its input.
                if self.subject.reference:
                    raise
                self._home.randomness.drew_from_default()
        return case, expected

    def _like(self, result: Any, templates: list[TensorSpec]) -> Value:
        if isinstance(result, list | tuple):
            return tuple(self._like(item, templates) for item in result)
        template = templates[0] if templates else TensorSpec((), fill="poison")
        if not self._home.backend.is_tensor(result):
            return template._replace(shape=(0,))
        shape, dtype, form = self._home.backend.describe(result)
        if template.layout == UNSIZED:
            shape = (0,)
        return template._replace(shape=shape, dtype=dtype, form=form)

    def _call(self, standard: Standard, case: Case, guard: str = "guard") -> Call:
        values = self._home.builder.build(standard.arguments(case), guard)
        callee, (args, kwargs) = standard.callee, split(standard.schema, values)
        if self.reader:
            result = self.reader.follow(callee.function, args, kwargs)
        else:
            result = callee.function(*args, **kwargs)
        return Call(values, result, self._home.randomness.drew_from_default())

    def disagreements(
        self, case: Case, call: Call, expected: Call, thorough: bool
    ) -> Iterator[Sighting]:
        specs = specs_of(case)
        # Vector and scalar loops may treat overflow and NaN differently, and layout picks the loop.
        if any(s.fill in EXTREME_FILLS for s in specs) and not all(
            spec.layout in CONTIGUOUS for spec in specs
        ):
            return
        if any(type(value) is float and not isfinite(value) for value in case.values()):
            return
        # What a view op uncovers in a strided buffer is not among its input's values.
        if "inplace_view" in self.subject.tags and any(s.layout not in CONTIGUOUS for s in specs):
            return
        # Outside aten, an out= form need not resize its destination.
        unsized = (Place(name) for name, value in case.items() if _is_unsized(value))
        if any(0 in p.shape for place in unsized for p in self.bench.products(call, place)):
            return
        wanted = [self._home.products(expected, theirs) for _, theirs in self._places]
        random = call.drew or expected.drew
        if found := self._first_difference(case, call, wanted, random):
            yield found
        elif thorough and not random:
            yield from self._overlaps(case, wanted)

    def _first_difference(
        self, case: Case, call: Call, wanted: list[list[Product]], random: bool
    ) -> Sighting | None:
        """A marginal one only if there is no other."""
        marginal = None
        for (ours, _), products in zip(self._places, wanted, strict=True):
            made = self.bench.products(call, ours)
            if len(made) != len(products):
                continue
            for actual, expected in zip(made, products, strict=True):
                if actual.dtype != expected.dtype and not self.subject.reference:
                    continue  # an in-place form keeps the dtype of `self`
                if compare.identical(actual, expected):
                    continue
                found = self._difference(case, actual, expected, random)
                if found and not found.effect.marginal:
                    return found
                marginal = marginal or found
        return marginal

    def _difference(
        self, case: Case, actual: Product, expected: Product, random: bool
    ) -> Sighting | None:
        inputs = specs_of(case)
        allowed = compare.ANY_NUMBER if random else compare.tolerance(expected, inputs)
        has_own_algorithm = bool(self.subject.twin or self.subject.reference) and not random
        detail, marginal = compare.misfit(actual, expected), False
        if not detail and actual.values.shape == expected.values.shape:
            wrong = compare.differing(actual, expected, allowed)
            if has_own_algorithm:
                wrong = wrong & ~margins.overflowed(actual, expected, inputs)
            if wrong.any():
                detail = compare.first_of(wrong, actual, expected)
                marginal = has_own_algorithm and self._is_marginal(case, actual, expected, wrong)
        if not detail or not (random or self._is_defined(case, expected)):
            return None
        # A NaN stays one whatever garbage went into it, so there the other form has to tell.
        if not random and np.isnan(expected.values).any() and not self._repeats(case, actual):
            return None
        effect = Effect(self._kind, actual.place.name, marginal)
        return Sighting(effect, detail, actual.place, expected.place, allowed)

    def _is_marginal(self, case: Case, actual: Product, expected: Product, at: Mask) -> bool:
        assert self._standard
        home, given = self._home, self._standard.arguments(case)
        if margins.is_extreme(actual, expected, specs_of(case), at):
            return True
        inputs = Call(home.builder.build(given), None)
        tensors = (product for name in given for product in home.products(inputs, Place(name)))
        if margins.is_tie(actual, expected, tensors):
            return True
        beside: list[Product] = []
        for other in margins.nudged(given, home.builder.seed):
            with suppress(Exception):
                beside += home.products(self._call(self._standard, other), expected.place)
        return margins.is_unstable(actual, expected, beside, at)

    def _is_defined(self, case: Case, product: Product) -> bool:
        """Whether a result stays the same when all memory but the arguments holds other bytes."""
        assert self._standard
        for byte, fill in ((0x42, "zeros"), (0x00, "ones")):
            with heap.other_garbage(byte):
                # Allocators keep small blocks aside, and hand them back as they were.
                junk = TensorSpec(product.shape, product.dtype, fill, "plain")
                self._home.builder.build({"junk": (junk,) * 8})
                again = self._home.products(self._call(self._standard, case, fill), product.place)
            if not compare.identical(again[0], product):
                return False
        return True

    def _repeats(self, case: Case, product: Product) -> bool:
        for byte in (0x42, 0x00):
            with heap.other_garbage(byte):
                call = self.bench.call(self.subject.callee, self.schema, case)
            if not compare.identical(self.bench.products(call, product.place)[0], product):
                return False
        return True

    def _overlaps(self, case: Case, wanted: list[list[Product]]) -> Iterator[Sighting]:
        for out in self.schema.outs:
            target = case[out.name]
            if not isinstance(target, TensorSpec) or target.numel < 2 or target.form != "dense":
                continue
            for source in self.schema.arguments:
                spec = case[source.name]
                if source.is_written or not isinstance(spec, TensorSpec):
                    continue
                if spec[:2] != target[:2] or spec.layout not in CONTIGUOUS or spec.form != "dense":
                    continue
                values = self.bench.builder.build(case)
                values[out.name] = values[source.name]
                try:
                    call = self.bench.call_on(self.subject.callee, self.schema, values)
                except Exception:  # to refuse is right
                    continue
                if found := self._first_difference(case, call, wanted, random=False):
                    detail = f"with {out.name}={source.name}, {found.detail}"
                    effect = Effect(Kind.BREAKS_ON_OVERLAP, source.name)
                    yield found._replace(effect=effect, detail=detail, joined=out.name)

    def mispredictions(self, case: Case, call: Call) -> Iterator[Sighting]:
        if any(spec.form != "dense" or spec.layout == UNSIZED for spec in specs_of(case)):
            return
        if all(result.is_written for result in self.schema.returns):
            return
        found = None
        for fake in self.subject.fakes:
            found = self._misprediction(call, self.bench.call(fake, self.schema, case))
            if not found:
                return
        if found:
            yield found

    def _misprediction(self, call: Call, predicted: Call) -> Sighting | None:
        describe = self.bench.backend.describe
        for place, tensor in self.bench.tensors(call, Place("")):
            try:
                fake = predicted.at(place)
            except IndexError:
                continue
            if fake is None:
                continue
            (shape, dtype, form), (fake_shape, fake_dtype, _) = describe(tensor), describe(fake)
            if form == "dense" and (shape, dtype) != (fake_shape, fake_dtype):
                real, claimed = f"{dtype}{list(shape)}", f"{fake_dtype}{list(fake_shape)}"
                detail = f"{place} is {real}, and the fake kernel says {claimed}"
                return Sighting(Effect(Kind.FAKE_DIFFERS), detail, place)
        return None


def _is_unsized(value: Value) -> bool:
    return any(spec.layout == UNSIZED for spec in specs_in(value))
