"""How many calls the fuzzer may spend on one op. Work is never bounded by the clock."""

from dataclasses import dataclass, replace
from typing import Self

from opgen.detectors.observation import Depth

_USUAL_TENSORS, _SMALLEST_SHARE = 6, 0.25


@dataclass(frozen=True)
class Budget:
    """The numbers count calls. `wide` asks for the larger set of mutations."""

    wide: bool
    search: int  # to find the first input that the kernel accepts
    patience: int  # of those, in a row without a new error
    repair: int  # to get one optional tensor, or one mode, accepted
    write: int  # to make it write an argument that it should
    mutations: int  # for each stage that mutates a seed
    coverage: int  # for the mutations of all other entries
    pairs: int  # for two salient edits at once
    mixes: int  # for several random edits at once
    survey: int  # for the extended checks, such as those of gradients
    crashes: int  # each costs a new process
    stalls: int = 5  # each costs a timeout
    largest: int = 1 << 23  # elements in one case
    grows: bool = True  # whether large inputs of any shape are tried
    launches: int = 0  # for the sizes and addresses that matter to a CUDA kernel
    variations: int = 4  # so many further seeds get as many calls as the first
    least_depth: Depth = Depth.THOROUGH
    is_traced: bool = False

    def for_python(self) -> Self:
        """Its branches show which combinations matter, so fewer are left to chance."""
        if self.is_traced:
            return self
        coverage, pairs, mixes = self.coverage * 5, self.pairs * 3 // 5, self.mixes // 5
        return replace(
            self, coverage=coverage, pairs=pairs, mixes=mixes, crashes=20, is_traced=True
        )

    def for_second_try(self) -> Self:
        """The first has searched from nothing, so only the borrowed calls are new."""
        return replace(self, search=self.search // 4, patience=self.patience // 3)

    def for_tensors(self, count: int) -> Self:
        """A call costs in proportion to its tensors, so an op that has many gets fewer."""
        share = max(min(_USUAL_TENSORS / max(count, 1), 1), _SMALLEST_SHARE)
        return replace(
            self,
            patience=int(self.patience * share),
            mutations=int(self.mutations * share),
            coverage=int(self.coverage * share),
            pairs=int(self.pairs * share),
            mixes=int(self.mixes * share),
            least_depth=self.least_depth if count <= 2 * _USUAL_TENSORS else Depth.USUAL,
        )


COMPILED = Budget(
    wide=True,
    search=8000,
    patience=2500,
    repair=300,
    write=1000,
    mutations=400,
    coverage=300,
    pairs=200,
    mixes=200,
    survey=72,
    crashes=30,
)
# Its reference says which calls are valid, and on the host each of its accesses is checked.
CUDA = replace(
    COMPILED.for_python(), coverage=300, survey=16, largest=1 << 19, grows=False, launches=80
)
# On the emulated device a call takes milliseconds, and one with new constants a compilation.
EMULATED = replace(
    CUDA,
    search=2000,
    patience=500,
    repair=80,
    write=200,
    mutations=160,
    coverage=160,
    pairs=40,
    variations=12,
)
# A derived variant runs a kernel that has been fuzzed already, in code that opgen wrote.
DERIVED = replace(COMPILED.for_python(), mutations=48, coverage=0, pairs=8, mixes=8, survey=2)
DERIVED_CUDA = replace(
    DERIVED, wide=False, least_depth=Depth.SINGLE, mutations=24, largest=CUDA.largest, grows=False
)
# PyTorch's own ops are thousands, and their messages say what they want.
BUILTIN = Budget(
    wide=False,
    search=2400,
    patience=500,
    repair=100,
    write=300,
    mutations=200,
    coverage=0,
    pairs=24,
    mixes=40,
    survey=2,
    least_depth=Depth.SINGLE,
    crashes=20,
)
