"""One vocabulary for what a schema promises and what a call was seen to do.

Nothing here imports NumPy, so that rules load quickly when no kernel runs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Kind(StrEnum):
    WRITES = "writes"
    TOUCHES = "writes and restores"
    OVERRUNS = "writes outside"
    ALIASES = "returns an alias of"
    RETURNS_OTHER = "does not return"
    DRAWS = "draws random numbers"
    DIFFERS = "differs from its functional form"
    BREAKS_ON_OVERLAP = "is wrong when out is"
    FAKE_DIFFERS = "differs from its fake kernel"
    BACKEND_DIFFERS = "differs from its reference"
    FAILS_TO_COMPILE = "does not compile"
    CRASHES = "crashes"
    LEAVES = "never writes"


@dataclass(frozen=True, order=True, slots=True)
class Effect:
    """Something that a call does, to `argument` if it names one.

    A `marginal` difference is one on an input where two right algorithms may differ.
    """

    kind: Kind
    argument: str = ""
    marginal: bool = False


def firm_first(effect: Effect) -> tuple[bool, Effect]:
    return effect.marginal, effect


@dataclass(frozen=True, slots=True)
class Witness:
    """The proof of an effect.

    `detail` is what was seen (`noise[0] went from 0.0 to 1.0`), and `condition` what it takes
    (`training=True`). `results` are the positions of the results that are involved.
    """

    detail: str
    condition: str | None = None
    reproducer: str | None = None
    results: tuple[int, ...] = ()


@dataclass(frozen=True)
class Observations:
    """All that was learnt by running one op.

    `reason` says why it was not checked, and is None if it was. `cuda` says how far its CUDA
    kernel was checked, if it has one. `tags` and `composite` are as the running library has them.
    `has_twin` says that it was compared with a functional form. `never_given` are the optional
    tensors that no valid call had.
    """

    calls: int = 0
    reason: str | None = None
    witnesses: Mapping[Effect, Witness] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    composite: bool = False
    cuda: str | None = None
    has_twin: bool = False
    never_given: tuple[str, ...] = ()

    def of(self, kind: Kind) -> Iterator[tuple[str, Witness]]:
        """The argument and the proof of each effect of that kind that the schema leaves out."""
        for effect, witness in sorted(self.witnesses.items(), key=lambda item: item[0]):
            if effect.kind is kind:
                yield effect.argument, witness

    def firmest(self, kind: Kind) -> tuple[Effect, Witness] | None:
        """The first effect of that kind, and a marginal one only if there is no other."""
        found = (effect for effect in self.witnesses if effect.kind is kind)
        effect = min(found, key=firm_first, default=None)
        return (effect, self.witnesses[effect]) if effect else None
