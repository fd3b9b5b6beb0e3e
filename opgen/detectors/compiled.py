"""Results and writes that differ between eager mode and `torch.compile`."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from typing import ClassVar

from opgen.detectors import compare
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compare import Product
from opgen.detectors.observation import Observation
from opgen.detectors.prediction import Path, as_it_was, mode_of
from opgen.detectors.reshapes import reshaped
from opgen.detectors.runner import KernelError, Returned
from opgen.detectors.specialization import fixed_sizes, is_traceable
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, Place, TensorSpec, leaves, specs_of
from opgen.repro.script import Script
from opgen.targets.base import LoadedOp


class Compiled(Detector):
    """Compiles a call with the `aot_eager` backend, which runs the op's own kernel.

    A call is left out if another rule has the cause: a wrong fake kernel, an undeclared write or
    alias, or results that differ from call to call anyway.
    """

    kinds: ClassVar[tuple[Kind, ...]] = (Kind.COMPILED_DIFFERS, Kind.COMPILED_RAISES)
    depth = Depth.DEEP

    def __init__(self, op: LoadedOp) -> None:
        super().__init__(op)
        self._refusal_of_schema: Observation | None = None
        self._cleared: set[Hashable] = set()

    def applies(self) -> bool:
        schema = self.op.schema
        has_outputs = bool(schema.written or schema.returns)
        return bool(self.op.kernels) and not self.op.is_builtin and has_outputs

    def check(self, call: Call) -> Iterator[Observation]:
        # An op with a fake kernel is one node of the graph, whatever the sizes that it is given.
        mode = None if self.op.composite or any(reshaped(call)) else mode_of(call.case)
        if mode in self._cleared or not self._is_fit(call):
            return
        if found := self._refusal_of_schema or self._mismatch(call):
            yield found
        elif mode:
            self._cleared.add(mode)

    def _is_fit(self, call: Call) -> bool:
        declared = {Effect(Kind.WRITES, name) for name in self.op.domain.written}
        is_declared = all(seen.effect in declared for seen in call.writes)
        return is_declared and not call.is_unstable and is_traceable(call)

    def _mismatch(self, call: Call) -> Observation | None:
        try:
            found = self._difference(call, self._compiled(call))
        except KernelError as error:
            return self._refusal(call, error)
        if found and (name := self._wrongly_sized(call)):
            detail = f"{found.detail}; the kernel resizes `{name}`"
            return found._replace(effect=replace(found.effect, marginal=True), detail=detail)
        return found

    def _compiled(self, call: Call) -> Returned:
        import torch

        from opgen.repro.helpers.for_compiler import under_compile

        callee = self.op.callee.through(under_compile)
        with torch.inference_mode(False), torch.no_grad():
            return call.runner.call(callee, self.op.schema, call.case)

    def _refusal(self, call: Call, error: KernelError) -> Observation | None:
        try:
            fixed_sizes(call, call.case)
        except KernelError:  # The fake kernel takes no symbolic size, which has a rule of its own.
            return None
        seen = Observation(Effect(Kind.COMPILED_RAISES), f"compiled, it raises {cause_of(error)}")
        # The compiler refuses such a schema whatever the call, and each try takes long.
        if any(result.aliases for result in self.op.schema.returns):
            self._refusal_of_schema = seen
        return seen

    def _difference(self, call: Call, compiled: Returned) -> Observation | None:
        effect, is_random = (
            Effect(Kind.COMPILED_DIFFERS),
            call.returned.drew or call.drew_from_stray,
        )
        made = {each.place: each for each in call.runner.products(compiled, *call.output_places)}
        for expected in call.outputs:
            if (actual := made.get(expected.place)) is None or compare.identical(actual, expected):
                continue
            allowed = compare.tolerance(expected, specs_of(call.case))
            # The sizes of a random result may be random too.
            if not is_random and (detail := _how(actual, expected, allowed)):
                return Observation(effect, f"compiled, {detail}", actual.place, tolerance=allowed)
        numbers = dict(leaves(compiled.result))
        for path, number in self._steady_numbers(call).items():
            if numbers.get(path) != number:
                return self._other_number(path, numbers.get(path), number)
        return None

    def _steady_numbers(self, call: Call) -> dict[Path, int]:
        """Its integers and flags, but for those that change from call to call, as a handle does."""
        again = call.rerun.returned
        if not again or call.returned.drew or call.drew_from_stray:
            return {}
        repeated, numbers = dict(leaves(again.result)), as_it_was(call).numbers
        return {path: number for path, number in numbers.items() if repeated.get(path) == number}

    def _other_number(self, path: Path, actual: object, expected: object) -> Observation:
        place = Place("", path)
        detail = f"compiled, {place} is {actual}, not {expected}"
        kind = type(expected).__name__
        return Observation(Effect(Kind.COMPILED_DIFFERS), detail, place, note=kind)

    def _wrongly_sized(self, call: Call) -> str | None:
        """A destination that the kernel resizes to suit its other tensors, and then no further."""
        sized: Case = {
            product.place.name: spec._replace(shape=product.shape)
            for product in call.outputs
            if isinstance(spec := call.case.get(product.place.name), TensorSpec)
            if spec.shape != product.shape
        }
        if not sized or len(specs_of(call.case)) == len(sized):
            return None
        again = replace(call, case=call.case | sized).again()
        shapes = (
            [p.shape for p in call.runner.products(again, *call.output_places)] if again else []
        )
        return next(iter(sized)) if shapes == [product.shape for product in call.outputs] else None

    def assertion(self, seen: Observation, script: Script) -> None:
        compiled = f"under_compile({script.function()})({script.arguments()})"
        if seen.effect.kind is Kind.COMPILED_RAISES:
            script.add(*script.inputs(), script.call(), "")
            script.add(*script.inputs(), f"error = raised_by(lambda: {compiled})")
            script.claim("error is None", seen.detail)
            return
        output = script.at(seen.place) if seen.note else f"elements({script.at(seen.place)})"
        script.add(*script.inputs(), f"result = {script.call()}", f"expected = {output}", "")
        script.add(*script.inputs(), f"result = {compiled}", f"actual = {output}")
        agree = f"actual.dtype == expected.dtype and {compare.agreement(seen.tolerance)}"
        script.claim("actual == expected" if seen.note else agree, seen.detail)


def cause_of(error: KernelError) -> KernelError:
    """What the compiler's backend raised, where the error only passes that on."""
    return KernelError(getattr(error.error, "inner_exception", error.error))


def _how(actual: Product, expected: Product, allowed: compare.Tolerance) -> str | None:
    if misfit := compare.misfit(actual, expected):
        return misfit
    wrong = compare.differing(actual, expected, allowed)
    return compare.first_of(wrong, actual, expected) if wrong.any() else None


def warm_up(kinds: Collection[Kind], has_custom_ops: bool) -> None:
    """Do the first, slow call of each tracer that these kinds need, ahead of any fork."""
    import torch

    from opgen.repro.helpers import for_compiler

    op, x = torch.ops.aten.neg.default, torch.zeros(2, 3)
    if Kind.FAKE_DIFFERS in kinds or (has_custom_ops and Kind.LACKS_FAKE in kinds):
        for_compiler.on_fakes(op)(x)
    if has_custom_ops and Kind.FIXES_SIZE in kinds:
        for_compiler.fixed_sizes(lambda x: op(x), {"x": x})
    if has_custom_ops and Kind.COMPILED_DIFFERS in kinds:
        for_compiler.under_compile(torch.ops.aten.neg_.default)(x)
