"""Results that depend on earlier calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgen.detectors.base import Relation
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.run import Pair, Run
from opgen.detectors.strides import is_expanded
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
from opgen.repro.helpers.common import Arguments, Function, called, raised_by, tensors_in
from opgen.repro.helpers.comparing import differences
from opgen.repro.terms import arguments, label_of

_LARGEST_CASE = 1 << 14
_MOST_DOUBTS = 4
_EFFECT = Effect(Kind.HIDDEN_STATE)


class State(Relation):
    """Calls the op on other values in the same tensors first, as the step before in a loop does.

    That shows a cache that goes by address, and whatever one call leaves for the next. Only runs in
    processes of their own tell a counter from noise. They are slow, so a few speak for the op.
    """

    kinds = (Kind.HIDDEN_STATE,)
    depth = Depth.EXTENDED
    _has_state = False
    _doubts = 0

    def applies(self) -> bool:
        """A CUDA kernel answers to its reference, whatever came before."""
        return not (self.op.domain.written or RANDOM_TAG in self.op.tags or self.op.reference)

    def pairs(self, call: Call) -> Iterator[Pair]:
        """Other floats, and then other integers."""
        for floats in (True, False) if is_pure(call) else ():
            other = _with_other_values(call.case, call.runner.seed, floats)
            if floats or other != call.case:
                yield self._pair(call, other, call.case)
            if self.is_brief:
                return
            if other != call.case:  # A cache may hold these very values for an address already.
                yield self._pair(call, call.case, other)

    def _pair(self, call: Call, first: Case, second: Case) -> Pair:
        expected = replace(call.run, case=second, outputs={"result": "result"})
        # The earlier call may write any of them, unless it has a schema.
        labels = [
            label_of(Place(name, path))
            for name, value in second.items()
            for path, spec in leaves(value)
            if isinstance(spec, TensorSpec) and not is_expanded(spec)
        ]
        actual = expected.through(in_used_tensors, arguments(first, "earlier_arguments"), labels)
        what = "" if first == second else " on other values in the same tensors"
        return Pair(_EFFECT, f"after a call{what}", expected, actual)

    def compare(self, call: Call, pair: Pair) -> Observation | None:
        if self._doubts >= _MOST_DOUBTS and not self._has_state:
            return Observation(Effect(Kind.VARIES), "result varies between identical calls")
        actual, expected = call.outputs_of(pair.actual), call.outputs_of(pair.expected)
        if not (found := next(differences(actual, expected, call.tolerance), None)):
            return None
        # A process that has used a GPU cannot be forked.
        expected_alone, actual_alone = (
            replace(run, is_isolated=not self.op.uses_gpu) for run in (pair.expected, pair.actual)
        )
        pair = pair._replace(expected=expected_alone, actual=actual_alone)
        if self._has_state:
            return Observation(
                _EFFECT, f"{pair.circumstance}, {found}", pair.claim(call.tolerance, self.op.tags)
            )
        seen = super().compare(call, pair)
        self._has_state = bool(seen and seen.effect == _EFFECT)
        self._doubts += bool(seen) or not call.is_steady
        return seen


def after_calls(run: Run, earlier: Sequence[Case], circumstance: str) -> Pair:
    """The run as the first of a process, and after these calls."""
    alone = replace(run, is_isolated=True)
    given = [arguments(case, "earlier_arguments") for case in earlier]
    return Pair(_EFFECT, circumstance, alone, alone.through(after, given))


def after(op: Function, earlier: list[Arguments]) -> Function:
    def call(**values: Any) -> Any:
        for each in earlier:
            raised_by(partial(called, op, each))
        return op(**values)

    return call


def in_used_tensors(op: Function, earlier: Arguments, labels: list[str]) -> Function:
    """The op on the tensors of an earlier call, once those at `labels` have the new values."""
    used: dict[str, Any] = {}  # They outlive the call, since a result may borrow their memory.

    def call(**values: Any) -> Any:
        used.update(earlier())
        op(**used)
        for label in labels:
            tensors_in(**used)[label][...] = tensors_in(**values)[label]
        return op(**used)

    return call


def is_pure(call: Call) -> bool:
    """Whether nothing else that the call did, or was given, could make two calls differ."""
    if call.is_random or call.writes or not call.results:
        return False
    # An object from a sample is shared by all calls, and may rightly have state.
    values = (value for each in call.case.values() for _, value in leaves(each))
    has_object = any(isinstance(value, Token) and value.kind == SOURCE for value in values)
    is_dense = all(spec.layout == "dense" for spec in specs_of(call.case))
    return is_dense and not has_object and elements(call.case) <= _LARGEST_CASE


def _with_other_values(case: Case, seed: int, floats: bool) -> Case:
    """Floats stay within their range. Integers may be indices, so they only change places."""

    def changed(name: str, path: tuple[int, ...], spec: TensorSpec) -> TensorSpec:
        if is_expanded(spec) or not spec.numel or is_inexact(spec.dtype) != floats:
            return spec
        period = fills.period(spec.fill, spec.shape, spec.dtype, fills.fill_seed(seed, name, path))
        values = np.resize(period, spec.shape or 1)
        if not floats and (np.diff(values.ravel().astype(np.int64)) >= 0).all():
            return spec  # They may be offsets.
        other = (values * 0.5 + 0.125).round(4) if floats else np.roll(values, 1, axis=0)
        return spec._replace(fill=Given.of(other))

    return {name: map_with_paths(value, partial(changed, name)) for name, value in case.items()}
