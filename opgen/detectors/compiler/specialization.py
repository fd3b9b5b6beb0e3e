"""Sizes that become constants of a compiled graph, so that each new value compiles it again."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.compiler import prediction
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place, Value, is_list, leaves
from opgen.inputs.edits import Edit, Facet
from opgen.repro.helpers.common import (
    Arguments,
    Function,
    KernelError,
    attempt,
    mapped,
    raised_by,
)
from opgen.repro.helpers.for_compiler import without_data
from opgen.repro.terms import OP, Apply, Deferred, arguments, label_of, parameter, plain_call

_MOST_INTEGERS = 12


class Specialization(Detector):
    """A size counts only if the kernel takes another: to fix the only valid one loses nothing."""

    kinds = (Kind.FIXES_SIZE, Kind.NEEDS_SYMINT)
    depth = Depth.DEEP
    needs_autograd = True
    during = "when traced with dynamic shapes"
    # It tries sizes that the search never did.
    makes_valid_calls = False

    def applies(self) -> bool:
        return bool(self.op.kernels)

    def check(self, call: Call) -> Iterator[Observation]:
        if not prediction.is_traceable(call):
            return
        for name in self.op.domain.of_type("int"):
            held = list(leaves(call.case[name]))[:_MOST_INTEGERS]
            places = (Place(name, path) for path, n in held if type(n) is int and len(path) < 2)
            if found := next(filter(None, (self._as_a_size(call, at) for at in places)), None):
                yield found
        effect, term = Effect(Kind.FIXES_SIZE), traced(call.case, self.op.domain.of_type("SymInt"))
        try:
            fixed = call.value(term)
        except KernelError as error:
            detail = f"with dynamic shapes, tracing it raises {error}"
            yield Observation(effect, detail, Apply(raised_by, Deferred(term)))
            return
        for size in dict.fromkeys(fixed.values()):
            if label := self._fixed_at_another(call, size, fixed):
                detail = f"tracing it with dynamic shapes fixes {label} at {size}"
                yield Observation(effect, detail, Apply(is_among, label, term))
                return

    def _fixed_at_another(self, call: Call, size: int, fixed: dict[str, int]) -> str | None:
        """A size of this value that is fixed too when it has another, which the kernel takes.

        The integers that are not symbolic stay as they are. A size that must equal one of those is
        fixed by the schema, and not by the fake kernel.
        """
        tensors, symbols = self.op.domain.inputs(call.case), self.op.domain.of_type("SymInt")
        for new in (2 * size, size + 1):
            for names in dict.fromkeys((tensors, (*tensors, *symbols))):
                other = Edit(Facet.SIZES, names, ((size, new),)).apply(call.case)
                with suppress(KernelError):
                    again = call.value(traced(other, symbols))
                    call.value(plain_call(other))
                    for label in (n for n in fixed if (fixed[n], again.get(n)) == (size, new)):
                        return label
        return None

    def _as_a_size(self, call: Call, place: Place) -> Observation | None:
        """The size of a result that equals the integer at three values, or at two above 1."""
        old = dict(leaves(call.case[place.name]))[place.path]
        matches: dict[tuple[str, int], dict[int, Case]] = {}
        for value in dict.fromkeys((old, old + 1, old - 1, 2 * old, 3 * old, 2, 3, 1, 0)):
            for case in self._with_value(call.case, place, old, value):
                results = prediction.predicted(call, case=case).results
                for label, result in results.items():
                    for axis, size in enumerate(result.shape if result else ()):
                        if size == value:
                            matches.setdefault((label, axis), {})[value] = case
                if results:
                    break
        for (label, axis), cases in matches.items():
            if len(cases) > 2 or (len(cases) > 1 and min(cases) > 1 and old in cases):
                detail = f"{place} becomes {label}.size({axis})"
                detail += ", and as an `int` it is a constant of the graph"
                case = next(case for value, case in cases.items() if value > 1)
                claim = Apply(is_among, label_of(place), traced(case, [place.name]))
                return Observation(Effect(Kind.NEEDS_SYMINT, place.name), detail, claim)
        return None

    def _with_value(self, case: Case, place: Place, old: int, new: int) -> Iterator[Case]:
        """The integer changed alone, and then with each size of the tensors in proportion."""
        yield (changed := case | {place.name: _with_item(case[place.name], place, new)})
        domain = self.op.domain
        for size in domain.sizes(case) if min(old, new) > 0 else ():
            if size * new % old == 0:
                change = ((size, size * new // old),)
                yield Edit(Facet.SIZES, domain.inputs(case), change).apply(changed)


def _with_item(held: Value, place: Place, value: int) -> Value:
    if not is_list(held):
        return value
    return tuple(value if (index,) == place.path else item for index, item in enumerate(held))


def traced(case: Case, integers: Iterable[str]) -> Apply:
    return Apply(fixed_sizes, OP, arguments(case), [*map(parameter, integers)])


def is_among(label: str, fixed: dict[str, int]) -> bool:
    return label in fixed


def fixed_sizes(op: Function, arguments: Arguments, integers: Container[str]) -> dict[str, int]:
    """The sizes that become constants when the op is traced with dynamic shapes.

    The arguments named in `integers` are passed as the sizes of other tensors would be.
    """
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import is_concrete_int

    def collect(label: str, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            inputs[label] = without_data(value)
        elif label.partition("[")[0] in integers and type(value) is int and value > 1:
            inputs[label] = torch.empty(value, 0)

    def trace(fakes: dict[str, Any]) -> None:
        def symbolic(label: str, value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                for axis, size in enumerate(value.shape):
                    sizes[f"{label}.size({axis})"] = fakes[label].shape[axis], size
                return fakes[label]
            if label in fakes:
                sizes[label] = fakes[label].shape[0], value
                return fakes[label].shape[0]
            return value

        op(**mapped(symbolic, values))

    values = arguments()
    inputs: dict[str, Any] = {}
    sizes: dict[str, Any] = {}
    mapped(collect, values)
    attempt(make_fx(trace, tracing_mode="symbolic"), inputs)
    # Sizes of 0 and 1 are always constants.
    return {label: n for label, (symbol, n) in sizes.items() if n > 1 and is_concrete_int(symbol)}
