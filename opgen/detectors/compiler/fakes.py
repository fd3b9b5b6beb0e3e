"""Results whose number, shapes, dtypes or strides the fake kernel of an op does not predict."""

from collections.abc import Callable, Iterator
from typing import ClassVar

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.compiler import prediction
from opgen.detectors.compiler.prediction import META, Outlines, side_by_side, wrong_form
from opgen.detectors.observation import Depth, Observation
from opgen.effects import CONTIGUOUS_TAG, Effect, Kind
from opgen.inputs.case import specs_of
from opgen.inputs.strides import is_contiguous
from opgen.repro.helpers.for_compiler import on_blanks, on_fakes
from opgen.repro.terms import OP, Apply, Term, refusal

# What a fake kernel raises on a call that is not valid. Any other exception is its own fault.
_REFUSALS = (RuntimeError, AssertionError, ValueError, IndexError, ZeroDivisionError)
# Strides with gaps or repeats are mostly dropped by both kernels. These orders are kept or lost.
_PERMUTED = ("transposed", "channels-last", "column-major")

# Says how the real results differ from the predicted ones, if they do.
Comparison = Callable[[Outlines, Outlines], str | None]


class FakeDetector(Detector):
    """A detector that sets a call against that of the op's fake kernel."""

    depth: ClassVar[Depth] = Depth.THOROUGH
    during = "on fake tensors"

    def applies(self) -> bool:
        # A form that only writes has no shapes of its own to predict.
        is_skipped = self.is_brief and all(result.is_written for result in self.op.schema.returns)
        return bool(self.op.kernels and self.op.kernels.has_fake) and not is_skipped

    def mismatch(
        self, call: Call, kind: Kind, compare: Comparison, fake: Outlines, term: Term = None
    ) -> Observation | None:
        """`term` makes the `fake` outlines, if they are not those of plain fake tensors."""
        if not (detail := compare(prediction.as_it_was(call), fake)):
            return None
        terms = prediction.real_term(call.case), term or prediction.fake_term(call.case)
        return Observation(Effect(kind), detail, Apply(compare, *terms))


class Fakes(FakeDetector):
    kinds = (
        *(Kind.FAKE_DIFFERS, Kind.FAKE_MISCOUNTS, Kind.FAKE_ALIASES, Kind.META_DIFFERS),
        *(Kind.FAKE_RAISES, Kind.FAKE_REFUSES),
    )

    def check(self, call: Call) -> Iterator[Observation]:
        if not prediction.is_predictable(call.case):
            return
        real = prediction.as_it_was(call)
        # The quick call decides which get the slow one.
        if self.is_brief and not wrong_form(real, prediction.on_meta(call).results):
            return
        fake = prediction.predicted(call)
        if fake.error:
            kind = Kind.FAKE_REFUSES if type(fake.error.error) in _REFUSALS else Kind.FAKE_RAISES
            claim = refusal(call.case, Apply(on_fakes, OP))
            yield Observation(Effect(kind), f"the fake kernel raises {fake.error}", claim)
        elif not fake.is_open and (
            seen := self.mismatch(call, Kind.FAKE_DIFFERS, other_form, fake.results)
            or self.mismatch(call, Kind.FAKE_MISCOUNTS, other_count, fake.results)
            or self.mismatch(call, Kind.FAKE_ALIASES, fake_alias, fake.results)
            or self._on_meta(call, real)
        ):
            yield seen

    def _on_meta(self, call: Call, real: Outlines) -> Observation | None:
        if not wrong_form(real, meta := prediction.on_meta(call).results):
            return None
        # The meta device may stand for a GPU, on which the result is another.
        if not wrong_form(prediction.predicted(call, other_device()).results, meta):
            return None
        term = prediction.fake_term(call.case, META, on_blanks)
        return self.mismatch(call, Kind.META_DIFFERS, other_form_on_meta, meta, term)


class FakeStrides(FakeDetector):
    kinds = (Kind.FAKE_STRIDES_DIFFER,)
    depth = Depth.USUAL

    def check(self, call: Call) -> Iterator[Observation]:
        if prediction.is_predictable(call.case) and self._is_worth_it(call):
            fake = prediction.predicted(call).results
            yield from filter(None, [self.mismatch(call, self.kinds[0], other_strides, fake)])

    def _is_worth_it(self, call: Call) -> bool:
        specs = specs_of(call.case)
        if CONTIGUOUS_TAG in self.op.tags:  # The compiler gives it no other input.
            return all(is_contiguous(spec.shape, spec.strides) for spec in specs)
        if not self.is_brief:  # An alias has the strides of the argument, until that is mended.
            return not prediction.breaks_its_schema(call)
        dense = (result.tensor for result in call.results if len(result.parts) == 1)
        is_permuted = any(spec.strides in _PERMUTED for spec in specs)
        if not is_permuted and all(tensor.is_contiguous() for tensor in dense):
            return False
        return bool(other_strides(prediction.as_it_was(call), prediction.on_meta(call).results))


class MissingFake(FakeDetector):
    """A composite kernel needs no fake one as long as it only calls other ops, so it is tried."""

    kinds = (Kind.LACKS_FAKE,)
    depth = Depth.DEEP
    # A compiled kernel that reads a fake tensor's memory crashes, which is the same fault.
    makes_valid_calls = False

    def applies(self) -> bool:
        returns_tensors = any(result.is_tensor for result in self.op.schema.returns)
        return bool(self.op.kernels and not self.op.kernels.has_fake and returns_tensors)

    def check(self, call: Call) -> Iterator[Observation]:
        if prediction.is_predictable(call.case) and (error := prediction.predicted(call).error):
            claim = refusal(call.case, Apply(on_fakes, OP))
            yield Observation(Effect(Kind.LACKS_FAKE), f"on fake tensors it raises {error}", claim)


def other_device() -> str:
    """A device for fake tensors that costs nothing. With a GPU, `cuda` would make a context."""
    import torch

    return META if torch.cuda.is_available() else "cuda"


def other_form(real: Outlines, fake: Outlines) -> str | None:
    label = wrong_form(real, fake)
    return label and f"{label} is {real[label]}, and the fake kernel says {fake[label]}"


def other_form_on_meta(real: Outlines, meta: Outlines) -> str | None:
    label = wrong_form(real, meta)
    return label and f"{label} is {real[label]}, and on the meta device it is {meta[label]}"


def other_count(real: Outlines, fake: Outlines) -> str | None:
    ours, theirs = (", ".join(each) or "no tensor" for each in (real, fake))
    return None if ours == theirs else f"the kernel returns {ours}, and the fake kernel {theirs}"


def fake_alias(real: Outlines, fake: Outlines) -> str | None:
    """An alias that only the real result has is a fault of the schema, and is reported as one."""
    if all(each is None or each.owner == label for label, each in real.items()):
        for label, _, claimed in side_by_side(real, fake):
            if claimed.owner != label:
                said = f"the fake kernel returns an alias of {claimed.owner}"
                return f"{label} is a new tensor, and {said}"
    return None


def other_strides(real: Outlines, fake: Outlines) -> str | None:
    for label, actual, claimed in side_by_side(real, fake):
        steps = zip(actual.shape, actual.strides, claimed.strides, strict=False)
        differs = any(size != 1 and claim not in (None, step) for size, step, claim in steps)
        if differs and claimed.fits(actual) and 0 not in actual.shape:
            return (
                f"{label} has shape {list(actual.shape)} and strides {list(actual.strides)}, "
                f"and the fake kernel says strides {list(claimed.strides)}"
            )
    return None
