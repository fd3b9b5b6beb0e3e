"""Compare claimed gradients with finite differences. It works on NumPy arrays, for any library.

The function under test is a weighted sum of an op's outputs, so the weights are the incoming
gradients. One random direction clears a right gradient in two calls. A wrong one is narrowed down
to one element, and counts only if the function is smooth there at several step sizes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from itertools import pairwise
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np

from opgen.dtypes import DTYPES, is_inexact
from opgen.inputs import fills
from opgen.inputs.case import Case, Given, TensorSpec, elements, map_with_paths, specs_of
from opgen.inputs.strides import Shape, place
from opgen.repro.helpers.comparing import Array, number

_T = TypeVar("_T")
Point = Mapping[str, Array]
# The differentiable outputs at a point, or None if the kernel refuses it.
Forward = Callable[[Point], Sequence[Array] | None]


class _Precision(NamedTuple):
    """`steps` go from long to short. A difference below `floor` is never a fault."""

    steps: tuple[float, ...]
    floor: float


# Narrower dtypes leave no step that is both exact enough and short enough.
PRECISIONS = {
    "float64": _Precision((2.0**-7, 2.0**-10, 2.0**-13), 1e-5),
    "float32": _Precision((2.0**-5, 2.0**-7, 2.0**-9), 1e-3),
}
# A backward pass may keep its activations in half precision.
_RELATIVE, _SLIGHT = 5e-3, 4e-2
# How many times its own uncertainty a finite difference must lie from the claim.
_CONFIDENCE = 8
_MOST_SUSPECTS = 3
_JITTER, _LEAP = 0.04, 3.0
_HALVINGS = 12
_STAIRS = (0.03, 0.1, 0.3, 0.7, 1.5, 3.0)
_LARGEST_REAL, LARGEST_OUTPUT, _MOST_ELEMENTS = 1e6, 1e8, 1 << 14
# A kernel may work in float32 whatever it is given, and beyond this that loses every step.
_LARGEST_INPUT = 1 << 16
_UNUSUAL_FILLS = (*fills.EXTREME_FILLS, "large", "poison")


class Mismatch(NamedTuple):
    """The central difference at one element of an input, and the gradient that was `claimed`.

    An `excuse` says why the two may be meant to differ.
    """

    label: str
    element: tuple[int, ...]
    step: float
    numeric: float
    claimed: float
    tolerance: float
    excuse: str = ""

    @property
    def is_garbage(self) -> bool:
        """Whether the claim is as huge as what unwritten memory is filled with."""
        return abs(self.claimed) > LARGEST_OUTPUT > abs(self.numeric)

    def as_text(self, is_complex: bool = False) -> str:
        claimed, numeric = (number(float(f"{n:.4g}")) for n in (self.claimed, self.numeric))
        element = f"{self.label}{list(self.element[: -1 if is_complex else None]) or ''}"
        if is_complex:
            element += (".real", ".imag")[self.element[-1]]
        text = f"the gradient of {element} is {claimed}, and finite differences give {numeric}"
        return f"{text}; {self.excuse}" if self.excuse else text


def is_plain(case: Case) -> bool:
    """Whether it is small and dense."""
    is_dense = all(spec.layout == "dense" for spec in specs_of(case))
    return is_dense and elements(case) <= _MOST_ELEMENTS


def is_ordinary(case: Case) -> bool:
    """Whether it is plain, with numbers for which a fixed step says something."""
    reals = (abs(value) for value in case.values() if type(value) is float)
    return is_plain(case) and all(real <= _LARGEST_REAL or real == inf for real in reals)


def precision_of(dtypes: Iterable[str]) -> str | None:
    """That of `PRECISIONS` which is as exact as the narrowest of these, if any is."""
    epsilon = max(DTYPES[dtype].epsilon for dtype in dtypes)
    return next((name for name in PRECISIONS if DTYPES[name].epsilon == epsilon), None)


def as_real(values: Array) -> Array:
    """In float64. A complex number is a pair along a last axis, as autograd takes it to be."""
    pairs = np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
    return pairs.astype(np.float64)


def as_complex(pairs: Array) -> Array:
    return np.asarray(pairs[..., 0] + 1j * pairs[..., 1])


def off_kinks(case: Case, seed: int, dtype: str | None = None) -> Case:
    """The case with its floats moved a little, off zeros and ties, and cast to `dtype` if given."""

    def moved(name: str, path: tuple[int, ...], spec: TensorSpec) -> TensorSpec:
        if not is_inexact(spec.dtype):
            return spec
        own_seed, new_dtype = fills.fill_seed(seed, name, path), dtype or spec.dtype
        pattern = "mixed" if spec.fill in _UNUSUAL_FILLS else spec.fill
        values = fills.period(pattern, spec.shape, new_dtype, own_seed)
        if np.abs(values).max(initial=0) > _LARGEST_INPUT:
            values = fills.period("mixed", spec.shape, new_dtype, own_seed)
        values = np.resize(values, max(spec.numel, 1))
        jitter = _JITTER * np.abs(_noise((len(values),), own_seed))
        # Toward 0.5, so that positive numbers and probabilities stay what they are.
        fill = Given.of((values + np.where(values.real < 0.5, jitter, -jitter)).round(5))
        is_expanded = place(spec.shape, spec.strides).stored != spec.shape
        strides = "padded" if is_expanded else spec.strides
        return spec._replace(dtype=new_dtype, fill=fill, strides=strides)

    return {name: map_with_paths(value, partial(moved, name)) for name, value in case.items()}


def incoming(shape: Shape, dtype: str, position: int) -> TensorSpec:
    """The gradient to send into an output. Each position gets other numbers, and none is near 0."""
    values = _noise((fills.PERIOD,), position).round(2)
    values = values + 1j * values[::-1] if "complex" in dtype else values
    return TensorSpec(shape, dtype, Given.of(values), "plain")


@lru_cache(1024)
def _noise(shape: Shape, seed: int) -> Array:
    """Numbers of either sign, between 0.25 and 1 in size."""
    uniform = np.asarray(np.random.default_rng(seed).uniform(-0.75, 0.75, shape))
    return np.asarray(uniform + np.copysign(0.25, uniform))


class _UndefinedError(Exception):
    """The function has no finite value of the usual shape at a point."""


@dataclass
class Differences:
    """The function `sum(weights * forward(point))`, around a point that is `off_kinks`.

    `outputs` is `forward(point)`. `dtype` is the narrowest among the inputs and the outputs, and
    one of `PRECISIONS`. All arrays are float64. `mismatches` sets `may_round` if it puts one down
    to rounding, and `rounds` if that is beyond doubt. `jumps` says for each input whether the
    function jumps along it. That is dear to find out, so calls in one mode share it.
    """

    forward: Forward
    point: Point
    outputs: Sequence[Array]
    weights: Sequence[Array]
    dtype: str
    jumps: dict[str, bool] = field(default_factory=dict)
    rounds: bool = False
    may_round: bool = False

    def mismatches(self, gradients: Point) -> list[Mismatch]:
        """At most one for each input. None for an op that rounds: its gradient is a surrogate."""
        # From ordinary inputs, such an output was held back from infinity by an epsilon.
        if any(np.abs(output).max(initial=0) > LARGEST_OUTPUT for output in self.outputs):
            return []
        directions = {at: _noise(g.shape, i) for i, (at, g) in enumerate(gradients.items())}
        try:
            if not self._is_suspect(directions, gradients):
                return []
            found = [m for at in gradients for m in self._search(at, directions[at], gradients[at])]
        except _UndefinedError:
            return []
        claimed = [at for at in gradients if found and gradients[at].any()]
        self.rounds = _for_any(self._has_stairs, claimed)
        self.may_round = self.rounds or _for_any(self._is_stepwise, claimed)
        return [] if self.may_round else list(map(self._excused_by_jumps, found))

    def bears_out(self, found: Mismatch) -> bool:
        """Whether this function has the slope that was claimed of another."""
        unit = np.zeros(self.point[found.label].shape)
        unit[found.element] = 1
        with suppress(_UndefinedError):
            slopes = (self._slope({found.label: unit}, sign * found.step) for sign in (1, -1))
            return abs(sum(slopes) / 2 - found.claimed) <= found.tolerance
        return False

    def _changes(self, moves: Point, step: float) -> list[Array]:
        """How each output changes when these inputs go `step` times their move."""
        moved = self.forward({at: x + step * moves.get(at, 0) for at, x in self.point.items()})
        if moved is None or [y.shape for y in moved] != [y.shape for y in self.outputs]:
            raise _UndefinedError
        changes = [after - before for after, before in zip(moved, self.outputs, strict=True)]
        if not all(np.isfinite(change).all() for change in changes):
            raise _UndefinedError
        return changes

    def _slope(self, moves: Point, step: float) -> float:
        pairs = zip(self.weights, self._changes(moves, step), strict=True)
        return sum(float(np.vdot(weight, change)) for weight, change in pairs) / step

    def _excess(self, moves: Point, gradients: Point) -> float:
        """By how much the central difference along the moves exceeds the claimed slope."""
        step = PRECISIONS[self.dtype].steps[-1]
        claimed = sum(float(np.vdot(gradients[at], move)) for at, move in moves.items())
        return (self._slope(moves, step) + self._slope(moves, -step)) / 2 - claimed

    def _is_suspect(self, moves: Point, gradients: Point) -> bool:
        sizes = [_typical(gradients[at]) for at in moves]
        allowed = _RELATIVE * min(sizes, default=0) + PRECISIONS[self.dtype].floor
        return not abs(self._excess(moves, gradients)) <= allowed / 4

    def _search(self, at: str, direction: Array, gradient: Array) -> Iterator[Mismatch]:
        """Halve the direction toward the larger excess. An element on a kink is left out of it."""
        direction = direction.copy()
        for _ in range(_MOST_SUSPECTS):
            if not direction.any() or not self._is_suspect({at: direction}, {at: gradient}):
                return
            element = self._worst(at, direction, gradient)
            if found := self._confirmed(at, element, gradient):
                yield from [] if self._is_symmetrized(found, gradient) else [found]
                return
            direction[element] = 0

    def _worst(self, at: str, direction: Array, gradient: Array) -> tuple[int, ...]:
        def excess(among: Array) -> float:
            part = np.zeros(direction.shape)
            part.flat[among] = direction.flat[among]
            return abs(self._excess({at: part}, {at: gradient}))

        suspects = np.flatnonzero(~np.isfinite(gradient) & (direction != 0))[:1]
        suspects = suspects if suspects.size else np.flatnonzero(direction)
        while len(suspects) > 1:
            suspects = max(np.array_split(suspects, 2), key=excess)
        return tuple(map(int, np.unravel_index(suspects[0], direction.shape)))

    def _confirmed(self, at: str, element: tuple[int, ...], gradient: Array) -> Mismatch | None:
        (steps, floor), unit = PRECISIONS[self.dtype], np.zeros(gradient.shape)
        unit[element] = 1
        sides = [(self._slope({at: unit}, step), self._slope({at: unit}, -step)) for step in steps]
        centrals = [(right + left) / 2 for right, left in sides]
        largest = max(float(np.abs(output).max(initial=0)) for output in self.outputs)
        rounding = DTYPES[self.dtype].epsilon * largest / steps[-1]
        kink = abs(sides[-1][0] - sides[-1][1]) / 2
        uncertainty = max(max(centrals) - min(centrals), kink, rounding)
        numeric, claimed = centrals[1], float(gradient[element])
        size = max(abs(numeric), _typical(gradient))
        tolerance = _CONFIDENCE * uncertainty + _RELATIVE * size + floor
        # Steps that disagree among themselves straddle a jump or a pole, and prove nothing.
        if abs(claimed - numeric) <= tolerance or uncertainty > size / _CONFIDENCE + floor:
            return None
        is_slight = abs(claimed - numeric) < max(_SLIGHT * size, _SLIGHT / 4)
        allowed = float(f"{tolerance * 0.9:.2g}")
        excuse = "an approximation may be off by as much" if is_slight else ""
        return Mismatch(at, element, steps[1], numeric, claimed, allowed, excuse)

    def _is_symmetrized(self, found: Mismatch, gradient: Array) -> bool:
        """Whether the op reads one triangle of a symmetric matrix, and both share the gradient."""
        if gradient.ndim < 2 or gradient.shape[-1] != gradient.shape[-2]:
            return False
        *batch, row, column = found.element
        mirror, unit = (*batch, column, row), np.zeros(gradient.shape)
        unit[mirror] = 1
        other = (sum(self._slope({found.label: unit}, s * found.step) for s in (1, -1))) / 2
        gap = found.claimed + gradient[mirror] - found.numeric - other
        # The tolerance is that of this element, and knows nothing of the other one's uncertainty.
        allowed = 2 * found.tolerance + abs(other) / _CONFIDENCE
        is_shared = abs(found.claimed - gradient[mirror]) <= found.tolerance
        return is_shared and 0 in (found.numeric, other) and abs(gap) <= allowed

    def _is_stepwise(self, at: str) -> bool:
        """Whether some output mostly stays put under a short move, and follows a long one."""
        moves = {at: _noise(self.point[at].shape, 0)}
        short = self._changes(moves, PRECISIONS[self.dtype].steps[-1] / 16)
        still = [
            i for i, change in enumerate(short) if np.count_nonzero(change) <= change.size / 64
        ]
        longs = (self._changes(moves, leap) for leap in (_LEAP, -_LEAP) if still)
        return any(
            np.count_nonzero(long[i]) > 2 * np.count_nonzero(short[i])
            for long in longs
            for i in still
        )

    def _has_stairs(self, at: str) -> bool:
        """Whether the function is flat at several heights along one element.

        That shows rounding to a scale which the op takes from its input, and which any move of all
        the elements would change. A clamp has two heights at most.
        """
        short = PRECISIONS[self.dtype].steps[-1] / 16
        for position in range(min(self.point[at].size, _MOST_SUSPECTS)):
            unit, heights = np.zeros(self.point[at].shape), set()
            unit.flat[position] = 1
            for move in (0.0, *_STAIRS, *(-stair for stair in _STAIRS)):
                here, beside = (self._changes({at: unit}, move + step) for step in (0, short))
                if all(map(np.array_equal, here, beside)):
                    heights.add(b"".join(change.tobytes() for change in here))
                elif not move:
                    break
            if len(heights) > 2:
                return True
        return False

    def _excused_by_jumps(self, found: Mismatch) -> Mismatch:
        """Where the function jumps along the element, its gradient may be a surrogate."""
        if found.label not in self.jumps:
            self.jumps[found.label] = self._has_jump(found)
        excuse = "the result jumps as it changes, as a quantizer's does"
        return found._replace(excuse=excuse) if self.jumps[found.label] else found

    def _has_jump(self, found: Mismatch) -> bool:
        unit = np.zeros(self.point[found.label].shape)
        unit[found.element] = 1

        @cache
        def at(move: float) -> Array:
            return np.concatenate([c.ravel() for c in self._changes({found.label: unit}, move)])

        def rise(span: tuple[float, float]) -> float:
            return float(np.abs(at(span[1]) - at(span[0])).max())

        def is_jump(span: tuple[float, float]) -> bool:
            """As the span shortens, a slope's rise shrinks, a pole's grows, a jump's stays."""
            whole = rise(span)
            for _ in range(_HALVINGS):
                middle = sum(span) / 2
                span = max((span[0], middle), (middle, span[1]), key=rise)
                if not max(whole / 16, PRECISIONS[self.dtype].floor) < rise(span) < whole * 16:
                    return False
            return True

        return _for_any(is_jump, pairwise(sorted((0.0, *_STAIRS, *(-stair for stair in _STAIRS)))))


def _for_any(test: Callable[[_T], bool], items: Iterable[_T]) -> bool:
    for item in items:
        with suppress(_UndefinedError):  # A long move may leave the function's domain.
            if test(item):
                return True
    return False


def _typical(gradient: Array) -> float:
    """The root mean square of its finite elements."""
    finite = gradient[np.isfinite(gradient)]
    return float(np.sqrt(np.vdot(finite, finite) / max(finite.size, 1)))
