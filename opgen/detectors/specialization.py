"""Sizes that become constants of a compiled graph, so that each new value compiles it again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opgen.detectors import prediction
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.runner import KernelError, apply, split
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place, Value, is_list, leaves
from opgen.inputs.edits import Edit, Facet
from opgen.repro.script import Script

_MOST_INTEGERS = 12


def _traced(script: Script, integers: Sequence[str]) -> str:
    """An expression for the sizes that tracing the script's call with dynamic shapes fixes."""
    names = [script.variable(name) for name in script.case]
    values = ", ".join(f"{name}={name}" for name in names)
    symbolic = f", {[*map(script.variable, integers)]}" if integers else ""
    return f"fixed_sizes(lambda {', '.join(names)}: {script.call()}, dict({values}){symbolic})"


def fixed_sizes(call: Call, case: Case) -> dict[str, int]:
    """Trace a case with dynamic shapes and `SymInt`s. Raises `KernelError` if that fails."""
    import torch

    from opgen.repro.helpers import for_compiler

    def function(**values: Any) -> Any:
        args, kwargs = split(op.schema, values)
        return op.callee.function(*args, **kwargs)

    op = call.op
    with torch.inference_mode(False):
        arguments = function, call.runner.builder.build(case), op.domain.of_type("SymInt")
        fixed: dict[str, int] = apply(for_compiler.fixed_sizes, arguments, {})
    return fixed


def is_traceable(call: Call) -> bool:
    """Whether the call can be traced with static shapes, and its results are then foreseen."""
    if not prediction.is_predictable(call.case) or call.has_wrong_alias:
        return False
    fake, real = prediction.on_fakes(call), prediction.as_it_was(call)
    has_all = not (fake.error or fake.is_open) and fake.results.keys() == real.results.keys()
    return has_all and fake.misfit(real) is None


class Specialization(Detector):
    """A size counts only if the kernel takes another: to fix the only valid one loses nothing."""

    kinds = (Kind.FIXES_SIZE, Kind.NEEDS_SYMINT)
    depth = Depth.DEEP

    def applies(self) -> bool:
        return bool(self.op.kernels) and not self.op.is_builtin

    def check(self, call: Call) -> Iterator[Observation]:
        if not is_traceable(call):
            return
        yield from self._integers_that_are_sizes(call)
        try:
            fixed = fixed_sizes(call, call.case)
        except KernelError as error:
            detail = f"with dynamic shapes, tracing it raises {error}"
            yield Observation(Effect(Kind.FIXES_SIZE), detail, raised=True)
            return
        for size in dict.fromkeys(fixed.values()):
            if label := self._fixed_at_another(call, size, fixed):
                detail = f"tracing it with dynamic shapes fixes {label} at {size}"
                yield Observation(Effect(Kind.FIXES_SIZE), detail, note=label)
                return

    def _fixed_at_another(self, call: Call, size: int, fixed: dict[str, int]) -> str | None:
        """A size of this value that is fixed too when it has another, which the kernel takes.

        The integers that are not symbolic stay as they are. A size that must equal one of those is
        fixed by the schema, and not by the fake kernel.
        """
        domain, case = self.op.domain, call.case
        tensors = domain.inputs(case)
        for new in (2 * size, size + 1):
            for names in dict.fromkeys((tensors, (*tensors, *domain.of_type("SymInt")))):
                other = Edit(Facet.SIZES, names, ((size, new),)).apply(case)
                try:
                    again = fixed_sizes(call, other)
                    call.runner.call(self.op.callee, self.op.schema, other)
                except KernelError:
                    continue
                for label in (n for n in fixed if (fixed[n], again.get(n)) == (size, new)):
                    return label
        return None

    def _integers_that_are_sizes(self, call: Call) -> Iterator[Observation]:
        for name in self.op.domain.of_type("int"):
            held = list(leaves(call.case[name]))[:_MOST_INTEGERS]
            places = (Place(name, path) for path, n in held if type(n) is int and len(path) < 2)
            if found := next(filter(None, (self._as_a_size(call, at) for at in places)), None):
                yield found

    def _as_a_size(self, call: Call, place: Place) -> Observation | None:
        """The size of a result that equals the integer at three values, or at two above 1."""
        old = dict(leaves(call.case[place.name]))[place.path]
        matches: dict[tuple[prediction.Path, int], list[int]] = {}
        for value in dict.fromkeys((old, old + 1, old - 1, 2 * old, 2, 3, 1, 0)):
            case = call.case | {place.name: _with_item(call.case[place.name], place, value)}
            for path, result in prediction.on_fakes(replace(call, case=case)).results.items():
                for axis, size in enumerate(result.shape if result else ()):
                    if size == value:
                        matches.setdefault((path, axis), []).append(value)
        for (path, axis), values in matches.items():
            if len(values) > 2 or (len(values) > 1 and min(values) > 1 and old in values):
                detail = f"{place} becomes {Place('', path)}.size({axis})"
                detail += ", and as an `int` it is a constant of the graph"
                shown = next(value for value in values if value > 1)
                return Observation(Effect(Kind.NEEDS_SYMINT, place.name), detail, place, note=shown)
        return None

    def assertion(self, seen: Observation, script: Script) -> None:
        integers = self.op.domain.of_type("SymInt")
        script.add(*script.inputs())
        if seen.effect.kind is Kind.NEEDS_SYMINT:
            label = script.at(seen.place)
            script.add(f"{label} = {seen.note}")
            script.add(f"actual = {_traced(script, [seen.place.name])}")
        elif seen.raised:
            script.add(f"error = raised_by(lambda: {_traced(script, integers)})")
            script.claim("error is None", seen.detail)
            return
        else:
            label = re.sub(r"^\w+", lambda name: script.variable(name[0]), str(seen.note))
            script.add(f"actual = {_traced(script, integers)}")
        script.claim(f"{label!r} not in actual", seen.detail)


def _with_item(held: Value, place: Place, value: int) -> Value:
    if not is_list(held):
        return value
    return tuple(value if (index,) == place.path else item for index, item in enumerate(held))
