"""Results whose number, shapes or dtypes the fake kernel of a PyTorch op does not predict."""

from collections.abc import Iterator

from opgen.detectors import prediction
from opgen.detectors.base import Depth, Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.detectors.prediction import Prediction
from opgen.effects import Effect, Kind
from opgen.inputs.case import Place
from opgen.repro.script import Script

# What a fake kernel raises on a call that is not valid. Any other exception is its own fault.
_REFUSALS = (RuntimeError, AssertionError, ValueError, IndexError, ZeroDivisionError)


class FakeDetector(Detector):
    """A detector that sets a call against that of the op's fake kernel."""

    def applies(self) -> bool:
        # The forms of PyTorch's own ops that only write are rewritten before any fake is asked.
        only_writes = all(result.is_written for result in self.op.schema.returns)
        is_skipped = self.op.is_builtin and only_writes
        return bool(self.op.kernels and self.op.kernels.has_fake) and not is_skipped

    def both_calls(self, script: Script, seen: Observation, stand_in: str) -> list[str]:
        """Statements that leave what the `stand_in` gives in `expected`, and the op in `actual`."""
        return [
            f"result = {stand_in}({script.arguments()})",
            f"expected = {script.at(seen.place)}",
            f"result = {script.call()}",
            f"actual = {script.at(seen.place)}",
        ]


def other_device() -> str:
    """A device for fake tensors that costs nothing. With a GPU, `cuda` would make a context."""
    import torch

    return "meta" if torch.cuda.is_available() else "cuda"


class Fake(FakeDetector):
    kinds = (
        Kind.FAKE_DIFFERS,
        Kind.FAKE_RAISES,
        Kind.FAKE_REFUSES,
        Kind.FAKE_MISCOUNTS,
        Kind.FAKE_ALIASES,
        Kind.META_DIFFERS,
    )
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not prediction.is_predictable(call.case):
            return
        real = prediction.as_it_was(call)
        # PyTorch's own ops are thousands, so the quick call decides which get the slow one.
        if self.op.is_builtin and prediction.on_meta(call).misfit(real) is None:
            return
        fake = prediction.on_fakes(call)
        if (path := fake.misfit(real)) is not None:
            yield _misfit(Kind.FAKE_DIFFERS, path, real, fake, "the fake kernel says")
        elif fake.error or fake.is_open:
            if fake.error and not self.op.is_builtin:
                is_refusal = type(fake.error.error) in _REFUSALS
                effect = Effect(Kind.FAKE_REFUSES if is_refusal else Kind.FAKE_RAISES)
                yield Observation(effect, f"the fake kernel raises {fake.error}", raised=True)
        elif not self.op.is_builtin and (found := _miscount(real, fake) or _alias(real, fake)):
            yield found
        elif (path := (meta := prediction.on_meta(call)).misfit(real)) is not None:
            # The meta device may stand for a GPU, on which the result is another.
            elsewhere = prediction.on_fakes(call, other_device())
            if elsewhere.results and meta.misfit(elsewhere) is not None:
                yield _misfit(Kind.META_DIFFERS, path, real, meta, "on the meta device it is")

    def assertion(self, seen: Observation, script: Script) -> None:
        op, arguments, kind = script.function(), script.arguments(), seen.effect.kind
        script.add(*script.inputs())
        if seen.raised:
            script.add(f"error = raised_by(lambda: on_fakes({op})({arguments}))", script.call())
            script.claim("error is None", seen.detail)
        elif kind is Kind.FAKE_MISCOUNTS:
            script.add(f"expected = tensors_in(on_fakes({op})({arguments}))")
            script.add(f"actual = tensors_in({script.call()})")
            script.claim("actual.keys() == expected.keys()", seen.detail)
        elif kind is Kind.FAKE_ALIASES:
            script.add(f"expected = on_fakes(counting_storages({op}))({arguments})")
            script.add(f"actual = counting_storages({op})({arguments})")
            script.claim("actual <= expected", seen.detail)
        else:
            stand_in = (
                f'on_blanks({op}, "meta")' if kind is Kind.META_DIFFERS else f"on_fakes({op})"
            )
            script.add(*self.both_calls(script, seen, stand_in))
            script.claim("shape_and_dtype_agree(actual, expected)", seen.detail)


def _misfit(
    kind: Kind, path: prediction.Path, real: Prediction, claimed: Prediction, says: str
) -> Observation:
    place = Place("", path)
    detail = f"{place} is {real.results[path]}, and {says} {claimed.results[path]}"
    return Observation(Effect(kind), detail, place)


def _miscount(real: Prediction, fake: Prediction) -> Observation | None:
    if real.results.keys() == fake.results.keys():
        return None
    ours, theirs = (
        ", ".join(str(Place("", path)) for path in each.results) or "no tensor"
        for each in (real, fake)
    )
    detail = f"the kernel returns {ours}, and the fake kernel {theirs}"
    return Observation(Effect(Kind.FAKE_MISCOUNTS), detail)


def _alias(real: Prediction, fake: Prediction) -> Observation | None:
    """An alias that only the real result has is a fault of the schema, and is reported as one."""
    if any(each and each.owner != Place("", path) for path, each in real.results.items()):
        return None
    for path, claimed in fake.results.items():
        if claimed and real.results[path] and claimed.owner != (place := Place("", path)):
            detail = (
                f"{place} is a new tensor, and the fake kernel returns an alias of {claimed.owner}"
            )
            return Observation(Effect(Kind.FAKE_ALIASES), detail, place)
    return None
