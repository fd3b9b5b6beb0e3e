"""Results and writes that differ between eager mode and `torch.compile`."""

from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from opgen.detectors.base import Relation
from opgen.detectors.call import Call
from opgen.detectors.compiler import prediction
from opgen.detectors.compiler.prediction import numbers_in
from opgen.detectors.compiler.specialization import fixed_sizes, traced
from opgen.detectors.observation import Depth, Observation
from opgen.detectors.reshapes import reshaped
from opgen.detectors.run import Pair
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case, TensorSpec, specs_of
from opgen.repro.helpers.common import KernelError
from opgen.repro.helpers.comparing import Difference
from opgen.repro.helpers.for_compiler import on_fakes, under_compile
from opgen.repro.terms import OP, Apply, plain_call, refusal


class Compiled(Relation):
    """Compiles a call with the `aot_eager` backend, which runs the op's own kernel.

    A call is left out if another rule has the cause: a wrong fake kernel, or an undeclared write or
    alias. Of a random one, only whether it compiles is checked, since even its sizes may be random.
    """

    kinds: ClassVar[tuple[Kind, ...]] = (Kind.COMPILED_DIFFERS, Kind.COMPILED_RAISES)
    depth = Depth.DEEP
    needs_autograd = True
    during = "when compiled"
    _refusal_of_schema: Observation | None = None

    @cached_property
    def _cleared(self) -> set[Hashable]:
        return set()

    def applies(self) -> bool:
        return bool(self.op.kernels and (self.op.schema.written or self.op.schema.returns))

    def check(self, call: Call) -> Iterator[Observation]:
        # An op with a fake kernel is one node of the graph, whatever the sizes that it is given.
        mode = None if self.op.composite or any(reshaped(call)) else prediction.mode_of(call.case)
        if mode in self._cleared or not is_compilable(call):
            return
        if seen := self._refusal_of_schema or self._mismatch(call):
            yield seen
        elif mode:
            self._cleared.add(mode)

    def pairs(self, call: Call) -> list[Pair]:
        eager = replace(call.run, outputs={}) if call.is_random else call.run
        compiled = replace(eager, via=Apply(under_compile, OP))
        return [Pair(Effect(Kind.COMPILED_DIFFERS), "compiled", eager, compiled)]

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect:
        return replace(pair.effect, marginal=self._had_wrong_size(call))

    def _mismatch(self, call: Call) -> Observation | None:
        try:
            return self.compare(call, *self.pairs(call))
        except KernelError as error:
            detail = f"compiled, it raises {cause_of(error)}"
        try:
            call.value(traced(call.case, self.op.domain.of_type("SymInt")))
        except KernelError:  # The fake kernel takes no symbolic size, which has a rule of its own.
            return None
        claim = refusal(call.case, Apply(under_compile, OP))
        seen = Observation(Effect(Kind.COMPILED_RAISES), detail, claim)
        # The compiler refuses such a schema whatever the call, and each try takes long.
        if any(result.aliases for result in self.op.schema.returns):
            self._refusal_of_schema = seen
        return seen

    def _had_wrong_size(self, call: Call) -> bool:
        """Whether the kernel resizes a destination to suit the other tensors, and no further."""
        sized: Case = {
            place.name: spec._replace(shape=new.shape)
            for place, old, new in reshaped(call)
            if isinstance(spec := call.case[place.name], TensorSpec) and old.shape != new.shape
        }
        if sized and len(specs_of(call.case)) > len(sized):
            with suppress(KernelError):
                again = call.outputs_of(replace(call.run, case=call.case | sized))
                return [a.shape for a in again.values()] == [a.shape for a in call.outputs.values()]
        return False


class CompiledNumbers(Compiled):
    """Sees the fake kernel fix a number among the results, which the compiler takes as known."""

    kinds = (Kind.COMPILED_DIFFERS,)
    depth = Depth.THOROUGH
    # Where the op breaks the graph, the fake kernel's number is never used.
    _is_used: bool | None = None

    def applies(self) -> bool:
        has_numbers = not all(result.is_tensor for result in self.op.schema.returns)
        return has_numbers and bool(self.op.kernels and self.op.kernels.has_fake)

    def check(self, call: Call) -> Iterator[Observation]:
        if self._is_used is False or call.is_random or not prediction.is_predictable(call.case):
            return
        real, again = numbers_in(call.returned.result), call.rerun.returned
        # One that changes from call to call is a handle.
        steady = dict(real.items() & numbers_in(again.result if again else ()).items())
        for label, claimed in prediction.predicted(call).numbers.items():
            if steady.get(label, claimed) != claimed and is_compilable(call):
                calls = plain_call(call.case), plain_call(call.case, Apply(under_compile, OP))
                claim = Apply(other_number, label, *calls)
                with suppress(KernelError):
                    self._is_used = self._is_used or call.value(claim)
                if self._is_used:
                    detail = f"compiled, {label} is {claimed}, not {real[label]}"
                    yield Observation(Effect(Kind.COMPILED_DIFFERS), detail, claim)
                return


def other_number(label: str, eager: Any, compiled: Any) -> bool:
    return numbers_in(eager)[label] != numbers_in(compiled).get(label)


def is_compilable(call: Call) -> bool:
    is_declared = all(seen.effect in call.declared for seen in call.writes)
    return is_declared and prediction.is_traceable(call)


def cause_of(error: KernelError) -> KernelError:
    """What the compiler's backend raised, where the error only passes that on."""
    return KernelError(getattr(error.error, "inner_exception", error.error))


def warm_up(kinds: Collection[Kind], has_custom_ops: bool) -> None:
    """Do the first, slow call of each tracer that these kinds need, ahead of any fork."""
    import torch

    x = torch.zeros(2, 3)
    if Kind.FAKE_DIFFERS in kinds or (has_custom_ops and Kind.LACKS_FAKE in kinds):
        on_fakes(lambda x: x.neg())(x=x)
    if has_custom_ops and Kind.FIXES_SIZE in kinds:
        fixed_sizes(lambda x: x.neg(), lambda: {"x": x}, ())
    if has_custom_ops and Kind.COMPILED_DIFFERS in kinds:
        under_compile(lambda x: torch.ops.aten.neg_.default(x))(x=x)
