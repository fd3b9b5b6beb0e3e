"""Reads of memory outside an argument's elements."""

import sys
from collections.abc import Iterator

from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.compare import first_unequal
from opgen.detectors.observation import Observation
from opgen.detectors.runner import USUAL_GARBAGE, KernelError
from opgen.effects import CONTIGUOUS_TAG, Effect, Kind
from opgen.inputs.case import Place, TensorSpec, specs_in
from opgen.inputs.strides import CONTIGUOUS, is_contiguous
from opgen.repro.helpers.common import before_a_fresh_page, next_page_was_touched
from opgen.repro.script import Script


class Overreads(Detector):
    """Sees the outputs change with the guard bands around an argument."""

    kinds = (Kind.OVERREADS,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.is_unstable or call.difference(call.again()):
            return
        for name in self.op.domain.inputs(call.case):
            specs = specs_in(call.case[name])
            is_strided = not all(is_contiguous(spec.shape, spec.strides) for spec in specs)
            if is_strided and CONTIGUOUS_TAG in self.op.tags:
                continue
            output = call.difference(call.again(zeroed=(name,)))
            if output and self._follows_guards(call, name, output.place):
                detail = f"{output.place} changes with the memory around `{name}`"
                yield Observation(Effect(Kind.OVERREADS, name), detail, output.place)

    def _follows_guards(self, call: Call, name: str, at: Place) -> bool:
        """Whether it is the guard bands, and not chance or unwritten memory, that make the change.

        The allocator may hand out two blocks in turn, so the calls do not simply alternate.
        """
        for zeroed in ((name,), (), (), (name,)):
            if bool(call.difference(call.again(zeroed))) != bool(zeroed):
                return False
        if not call.garbage_difference:
            return True
        made = [call.again(zeroed, garbage=0) for zeroed in ((), (name,))]
        outputs = [call.runner.products(each, at) for each in made if each]
        return len(outputs) == len(made) and first_unequal(*outputs) is not None

    def assertion(self, seen: Observation, script: Script) -> None:
        output = f"elements({script.at(seen.place)}).tobytes()"
        call = f"fill_new_memory({USUAL_GARBAGE})", f"result = {script.call()}"
        script.add(*script.inputs(), *call, f"before = {output}", "")
        script.add(*script.inputs(zeroed=[seen.effect.argument]), *call)
        script.claim(f"{output} == before", seen.detail)


class IdleOverreads(Detector):
    """Sees a read past the end whose values go unused: it touches the page that follows."""

    kinds = (Kind.OVERREADS,)
    depth = Depth.DEEP

    def applies(self) -> bool:
        return self.op.backend.device == "cpu" and sys.platform == "linux"

    def check(self, call: Call) -> Iterator[Observation]:
        fenced = {
            name: spec._replace(strides="plain")
            for name, spec in call.case.items()
            if isinstance(spec, TensorSpec) and spec.numel and name not in self.op.domain.written
            if spec.strides in CONTIGUOUS and spec.layout == "dense"
        }
        loans: dict[str, memoryview] = {}

        def lend(name: str, image: bytes) -> bytes | memoryview:
            return loans.setdefault(name, before_a_fresh_page(image)) if name in fenced else image

        try:
            call.runner.call(self.op.callee, self.op.schema, call.case | fenced, lend=lend)
        except KernelError:  # It may refuse an address that is not aligned.
            return
        for name in (name for name in loans if next_page_was_touched(loans[name])):
            detail = f"the page after the last element of `{name}` was touched"
            yield Observation(Effect(Kind.OVERREADS, name, marginal=True), detail, Place(name))

    def assertion(self, seen: Observation, script: Script) -> None:
        name, tensor = seen.place.name, script.at(seen.place)
        spec = script.case[name]
        assert isinstance(spec, TensorSpec)
        script.add(*script.inputs(script.case | {name: spec._replace(strides="plain")}))
        script.add(f"memory = before_a_fresh_page(bytes(raw({tensor})))")
        script.add(f"{tensor} = moved_to(memory, {tensor})", script.call())
        script.claim("not next_page_was_touched(memory)", seen.detail)
