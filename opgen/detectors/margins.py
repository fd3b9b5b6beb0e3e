"""Where two right algorithms may give different results: overflow, ties and rounding boundaries."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from opgen.detectors.call import Call
from opgen.detectors.run import Pair, Run
from opgen.dtypes import DTYPES, is_inexact
from opgen.inputs import fills
from opgen.inputs.case import Case, Given, TensorSpec, specs_of
from opgen.inputs.strides import place
from opgen.repro.helpers.common import KernelError, tensors_in
from opgen.repro.helpers.comparing import Array, Difference, Exemption, is_exact, widened
from opgen.repro.terms import arguments

# A few units in the last place of a float32, in which a kernel may compute float64 input.
_LEAST_NUDGE = 5e-7


def overflow_in(case: Case) -> Exemption | None:
    """The elements that say nothing, since any intermediate result may have left the range."""
    given = {spec.fill for spec in specs_of(case) if is_inexact(spec.dtype)}
    if "huge" in given:
        return either_out_of_range
    return neither_finite if "infinite" in given else None


def either_out_of_range(actual: Array, expected: Array) -> Array:
    both = np.stack([actual, expected])
    return np.asarray((~np.isfinite(both) | (both == 0)).any(axis=0) & (not is_exact(both)))


def neither_finite(actual: Array, expected: Array) -> Array:
    return np.asarray(~np.isfinite(actual) & ~np.isfinite(expected))


def is_marginal(call: Call, expected: Run, found: Difference) -> bool:
    """Whether a tie, or a rounding error in the inputs of `expected`, accounts for a difference."""
    if found.wrong is None:
        return False
    if found.expected.dtype.name in ("int32", "int64"):
        values = call.runner.value(arguments(expected.case, on_host=expected.on_host))()
        if _is_tie(found, map(call.runner.library.elements, tensors_in(**values).values())):
            return True
    explained = np.zeros_like(found.wrong)
    for case in _nudged(expected.case, call.runner.seed):
        with suppress(KernelError):  # A nudged input may be out of its range.
            beside = call.outputs_of(replace(expected, case=case)).get(found.label)
            if beside is not None and beside.shape == explained.shape:
                explained |= _moves_as_far(found, widened(beside))
    return bool(2 * (explained & found.wrong).sum() > found.wrong.sum())


def is_nearer_the_truth(call: Call, pair: Pair, found: Difference) -> bool:
    """Whether it is the reference that loses digits, as NumPy does in some sums of float16."""
    floating = _floating(pair.expected.case, call.runner.seed)
    wider = {
        name: spec._replace(dtype="float32", fill=Given.of(values))
        for name, (spec, values, _) in floating.items()
        if DTYPES[spec.dtype].epsilon > DTYPES["float32"].epsilon
    }
    if found.wrong is None or not wider:
        return False
    try:
        truth = call.outputs_of(replace(pair.expected, case=pair.expected.case | wider))
    except KernelError:
        return False
    if found.label not in truth:
        return False
    return call.agree({found.label: found.actual}, {found.label: widened(truth[found.label])}, pair)


def is_past_the_range(call: Call, expected: Run, found: Difference) -> bool:
    """Whether the two differ only in how far an infinity or a NaN spreads."""
    if found.wrong is None:
        return False
    if (np.isfinite(found.actual) & np.isfinite(found.expected) & found.wrong).any():
        return False
    if any(spec.fill in fills.EXTREME_FILLS for spec in specs_of(call.case)):
        return True
    # A product with a zero in it is 0 or NaN, by whether it overflows before the zero.
    backwards = replace(expected, case=_reversed(expected.case, call.runner.seed))
    return _overflows(call, expected) != _overflows(call, backwards)


def _overflows(call: Call, run: Run) -> bool:
    try:
        with np.errstate(over="raise"):
            call.outputs_of(run)
    except KernelError as raised:
        return isinstance(raised.error, FloatingPointError)
    return False


def _moves_as_far(found: Difference, beside: Array) -> Array:
    if is_exact(found.expected):
        return np.asarray(beside != found.expected)
    gap = np.abs(found.actual - found.expected)
    return np.asarray(np.isfinite(gap) & (2 * np.abs(beside - found.expected) >= gap))


def _is_tie(found: Difference, inputs: Iterable[Array]) -> bool:
    """Whether both are indices that pick equal elements of an input."""
    picks = (pair for source in inputs for pair in _picks(source, found.actual, found.expected))
    return any(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in picks)


def _picks(source: Array, *indices: Array) -> Iterator[list[Array]]:
    if min(each.min() for each in indices) < 0:
        return
    source = widened(source)
    with suppress(IndexError):
        yield [source.ravel()[each] for each in indices]
    for axis in range(source.ndim):
        with suppress(IndexError, ValueError):
            kept = [np.expand_dims(i, axis) if i.ndim < source.ndim else i for i in indices]
            yield [np.take_along_axis(source, each, axis) for each in kept]


def _nudged(case: Case, seed: int) -> Iterator[Case]:
    """The case with each floating element moved by a rounding error, and then the other way."""

    def moved(spec: TensorSpec, values: Array, own_seed: int, sign: int) -> TensorSpec:
        # Neighbours move apart, and no two by the same share, so that their ratios move as well.
        index = np.arange(values.size)
        shares = (-1.0) ** index * (0.5 + (own_seed % 97 + index) * 0.618 % 0.5)
        nudge = max(2 * DTYPES[spec.dtype].epsilon, _LEAST_NUDGE)
        return spec._replace(fill=Given.of(values * (1 + sign * shares * nudge)))

    floating = _floating(case, seed)
    for sign in (1, -1) if floating else ():
        yield case | {name: moved(*each, sign) for name, each in floating.items()}


def _reversed(case: Case, seed: int) -> Case:
    """The case with the elements of each floating tensor in the opposite order."""
    floating = _floating(case, seed).items()
    return case | {name: s._replace(fill=Given.of(v[::-1])) for name, (s, v, _) in floating}


def _floating(case: Case, seed: int) -> dict[str, tuple[TensorSpec, Array, int]]:
    found = {}
    for name, spec in case.items():
        if isinstance(spec, TensorSpec) and spec.numel and DTYPES[spec.dtype].kind == "float":
            own_seed, stored = fills.fill_seed(seed, name, ()), place(spec.shape, spec.strides)[0]
            period = fills.period(spec.fill, stored, spec.dtype, own_seed)
            found[name] = spec, np.resize(period, stored).ravel(), own_seed
    return found
