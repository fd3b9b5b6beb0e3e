"""One observed call, as detectors get it."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from opgen.backends.builder import Lender
from opgen.detectors import sharing
from opgen.detectors.compare import Product, first_unequal, identical
from opgen.detectors.observation import Observation
from opgen.detectors.runner import OTHER_GARBAGE, USUAL_GARBAGE, KernelError, Returned, Runner
from opgen.detectors.sharing import Operand
from opgen.detectors.snapshot import Snapshot
from opgen.effects import Kind
from opgen.inputs.case import Case, Place
from opgen.sources.op import OpKind
from opgen.targets.base import LoadedOp


class Rerun(NamedTuple):
    """A second call of the same case, or None if it raised. It wrote the pages of `touched`."""

    returned: Returned | None
    touched: list[str]


@dataclass
class Call:
    """A call of `op` on `case`, which either `returned` or ended in an `error`.

    `expected` is the call of its baseline, if it has one. `drew_from_stray` says that its Python
    code moved a generator that is neither the default one nor an argument.
    """

    op: LoadedOp
    case: Case
    runner: Runner
    snapshot: Snapshot
    returned: Returned
    results: list[Operand]
    error: KernelError | None = None
    expected: Returned | None = None
    drew_from_stray: bool = False

    @cached_property
    def writes(self) -> list[Observation]:
        """What it did to its arguments' buffers, declared or not."""
        return self.snapshot.writes()

    @cached_property
    def aliases(self) -> list[Observation]:
        """What its results share, or fail to share, against the schema."""
        return list(sharing.aliases(self.snapshot.after, self.results))

    @property
    def has_wrong_alias(self) -> bool:
        """Whether it breaks the schema's promise. The compiler sees into a composite op."""
        return not (self.op.composite or self.op.is_builtin) and bool(self.aliases)

    @cached_property
    def output_places(self) -> list[Place]:
        changed = (seen.place.name for seen in self.writes if seen.effect.kind is Kind.WRITES)
        written = self.op.domain.written if self.op.kind is OpKind.SCHEMA else set(changed)
        return [Place(""), *map(Place, sorted(written))]

    @cached_property
    def outputs(self) -> list[Product]:
        """Its results, and the arguments that it may write, as it left them."""
        return self.runner.products(self.returned, *self.output_places)

    @cached_property
    def rerun(self) -> Rerun:
        """The same call, with all changed that must not matter: guards, garbage and addresses.

        Several detectors share it, since it nearly always clears them all at once.
        """
        pages, written = self.runner.pages, self.op.domain.written

        def lend(name: str, image: bytes) -> bytes | memoryview:
            return pages.lend(name, image) if pages and name not in written else image

        returned = self.again(zeroed=self.case, garbage=OTHER_GARBAGE[0], lend=lend)
        return Rerun(returned, pages.settle() if pages else [])

    @cached_property
    def is_unstable(self) -> bool:
        """Whether the rerun gave other outputs, though nothing random was drawn."""
        is_random = self.returned.drew or self.drew_from_stray
        return not is_random and self.difference(self.rerun.returned) is not None

    @cached_property
    def garbage_difference(self) -> tuple[Product, Product] | None:
        """An output under two fillings of new memory, if it follows them."""
        if not self.is_unstable:
            return None
        # Each byte twice, in turn: outputs that differ from call to call anyway prove nothing.
        outputs = []
        for byte in OTHER_GARBAGE * 2:
            if not (made := self.again(garbage=byte)):
                return None
            outputs.append(self.runner.products(made, *self.output_places))
        for one, other, one_again, other_again in zip(*outputs, strict=False):
            follows = identical(one, one_again) and identical(other, other_again)
            if follows and not identical(one, other):
                return one, other
        return None

    def again(
        self, zeroed: Container[str] = (), garbage: int = USUAL_GARBAGE, lend: Lender | None = None
    ) -> Returned | None:
        """Call again, on new arguments. None if the kernel refuses this time."""
        runner, outputs = self.runner, self.outputs
        values = runner.builder.build(self.case, zeroed, lend)
        try:
            with runner.garbage(garbage, outputs):
                return runner.call_on(self.op.callee, self.op.schema, values)
        except KernelError:
            return None

    def difference(self, other: Returned | None) -> Product | None:
        """The first output that another call of the op leaves otherwise."""
        if other is None:
            return None
        return first_unequal(self.outputs, self.runner.products(other, *self.output_places))
