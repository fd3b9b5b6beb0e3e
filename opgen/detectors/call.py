"""One observed call, as detectors get it, and the further runs that they may ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from opgen.backends.numpy_backend import NumpyBackend
from opgen.detectors import sharing
from opgen.detectors.observation import Observation
from opgen.detectors.run import Pair, Run
from opgen.detectors.runner import Runner
from opgen.detectors.sharing import CallTensor
from opgen.detectors.snapshot import Snapshot
from opgen.detectors.tolerance import tolerance_of
from opgen.effects import Effect, Kind
from opgen.emulator.journal import Journal
from opgen.inputs.case import Case, specs_of
from opgen.repro.helpers.common import (
    USUAL_FILL,
    KernelError,
    attempt,
    seeded,
    tensors_in,
    with_aliased_results,
)
from opgen.repro.helpers.comparing import Outputs, differences, read_outputs
from opgen.repro.terms import OP, SEED, Apply, Term, parameter, plain_call
from opgen.targets.base import LoadedOp

# It makes a NaN of any float, which shows even where the kernel multiplies it by 0.
NAN_FILL = 0xFF
# NumPy keeps smaller blocks aside, and hands them back as they were.
_LARGEST_SPARE_BLOCK = 1024
_BETWEEN_RERUNS = 0.01
RERUN = "rerun"


class Returned(NamedTuple):
    """A call that returned: its live arguments, its result, and whether it drew random numbers."""

    values: dict[str, Any]
    result: Any
    drew: bool = False

    @property
    def tensors(self) -> dict[str, Any]:
        return tensors_in(result=self.result, **self.values)


class Rerun(NamedTuple):
    """A second call of the same case, or None if it raised. It wrote the pages of `touched`,
    and changed those that map to True."""

    returned: Returned | None
    touched: dict[str, bool]


@dataclass
class Call:
    """A call of `op` on `case`, which either `returned` or ended in an `error`.

    `writes` are what it did to its arguments' buffers, and `declared` the effects that it may have.
    `expected` is the call of its baseline, and `journal` what the emulated device saw.
    `drew_from_stray` says that its Python code moved a generator that is neither the default one
    nor an argument. `announce` is told of each further run beforehand, so that a crash can be put
    down to it, and returns False for one that has crashed before.
    """

    op: LoadedOp
    case: Case
    runner: Runner
    snapshot: Snapshot
    returned: Returned
    writes: list[Observation]
    declared: frozenset[Effect]
    results: list[CallTensor]
    error: KernelError | None = None
    expected: Returned | None = None
    journal: Journal | None = None
    drew_from_stray: bool = False
    announce: Callable[..., bool] = lambda *step: True

    @cached_property
    def aliases(self) -> list[Observation]:
        """What its results share, or fail to share, against the schema."""
        return list(sharing.aliases(self.snapshot.after, self.results))

    @cached_property
    def changed(self) -> tuple[str, ...]:
        """The arguments that it wrote, declared or not."""
        names = (seen.effect.argument for seen in self.writes if seen.effect.kind is Kind.WRITES)
        return tuple(dict.fromkeys(names))

    @property
    def is_random(self) -> bool:
        return self.returned.drew or self.drew_from_stray

    @cached_property
    def run(self) -> Run:
        """The call itself. Its outputs are its results and the arguments that it may write."""
        via: Term = OP
        if self.op.callee.withholds and self.aliases:
            via = Apply(with_aliased_results, via)
        if self.returned.drew:
            via = Apply(seeded, via, SEED)
        written = (effect.argument for effect in self.declared if effect.kind is Kind.WRITES)
        labels = "result", *map(parameter, sorted(written))
        run = Run(self.case, dict(zip(labels, labels, strict=True)), via)
        if isinstance(self.op.backend, NumpyBackend):
            sizes = {getattr(result.tensor, "nbytes", 0) for result in self.results}
            spare = tuple(sorted(size for size in sizes if 0 < size < _LARGEST_SPARE_BLOCK))
            return replace(run, fill=USUAL_FILL, sizes=spare)
        return run

    @cached_property
    def outputs(self) -> Outputs:
        return self.read(self.returned, self.run.outputs)

    @cached_property
    def tolerance(self) -> float:
        describe = self.op.backend.describe
        made = [describe(result.tensor)[:2] for result in self.results]
        return tolerance_of(specs_of(self.case), made)

    def tolerance_for(self, pair: Pair | None) -> float:
        """Runs that differ only in the memory around them compute alike, in any dtype."""
        if pair and pair.tolerance:
            return pair.tolerance
        is_alike = not pair or pair.is_about_memory
        return min(self.tolerance, _BETWEEN_RERUNS) if is_alike else self.tolerance

    @cached_property
    def rerun(self) -> Rerun:
        """The same call, with all changed that must not matter: guards, new memory and addresses.

        Several detectors share it, since it nearly always clears them all at once.
        """
        outputs = self.outputs.values()  # Now, since a second call may overwrite them.
        # A spare block of NumPy's may still hold the fill of an earlier rerun.
        has_nans = self.run.sizes and any(bytes([NAN_FILL] * 2) in o.tobytes() for o in outputs)
        pages, fill = self.runner.library.pages, 0 if has_nans else NAN_FILL
        function = replace(self.run, fill=fill).function
        if not self.announce(plain_call(self.case, function), RERUN):
            return Rerun(None, {})

        def lend(name: str, image: bytes) -> bytes | memoryview:
            is_watched = pages and name not in self.op.domain.written
            return pages.lend(name, image) if pages and is_watched else image

        built = self.runner.builder.build(self.case, self.case, lend)
        values = {parameter(name): value for name, value in built.items()}
        try:
            returned = Returned(values, attempt(self.runner.value(function), **values))
        except KernelError:
            returned = None
        return Rerun(returned, pages.settle() if pages else {})

    @cached_property
    def is_steady(self) -> bool:
        """Whether the rerun gave the same outputs, but for rounding."""
        if not (returned := self.rerun.returned):
            return True
        return self.agree(self.read(returned, self.run.outputs), self.outputs)

    def is_identical(self, expected: Outputs) -> bool:
        """Whether the call has each of these outputs, bit for bit."""
        return _are_identical(self.outputs, expected)

    def agree(self, actual: Outputs, expected: Outputs, pair: Pair | None = None) -> bool:
        if len(actual) == len(expected) and _are_identical(actual, expected):
            return True
        exempt = pair.exempt if pair else None
        return not any(differences(actual, expected, self.tolerance_for(pair), exempt))

    def read(self, returned: Returned, outputs: dict[str, str]) -> Outputs:
        return read_outputs(returned.tensors, self.runner.library.elements, outputs)

    def value(self, term: Term) -> Any:
        """Raises `KernelError` if the user's code does."""
        self.announce(term)
        return self.runner.value(term)

    def outputs_of(self, run: Run) -> Outputs:
        """Those of the observed call cost nothing."""
        own = self.outputs  # Now, since a second call may overwrite them.
        if run.is_the_call_of(self.run):
            return read_outputs(own, lambda array: array, run.outputs)
        outputs: Outputs = self.value(Apply(run.term("actual")))
        return outputs

    def differs(self, pair: Pair) -> bool:
        """Whether one run of each side disagrees. It takes the claim to tell that from noise."""
        expected = self.outputs_of(pair.expected) if pair.known is None else pair.known
        return not self.agree(self.outputs_of(pair.actual), expected, pair)


def _are_identical(actual: Outputs, expected: Outputs) -> bool:
    """A quick answer, which is the usual one."""
    for label, theirs in expected.items():
        ours = actual.get(label)
        if ours is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return False
        if ours.tobytes() != theirs.tobytes():
            return False
    return True
