"""From a sighting to a witness: shrink it, find its condition, and confirm its reproducer."""

from collections.abc import Iterator

from opgen.probe.case import Case, elements, specs_in
from opgen.probe.conditions import Clause, clauses
from opgen.probe.edits import Edit, Facet, Variation
from opgen.probe.effects import Effect, Kind, Witness
from opgen.probe.guess import default_of
from opgen.probe.observe import Sighting
from opgen.probe.prober import CRASH, Prober, is_stall, sighting_of
from opgen.probe.reproducer import Reproducer
from opgen.probe.vary import Varier

_MOST_CANDIDATES = 3
_MOST_ALTERNATIVES = 3


class Explainer:
    def __init__(self, prober: Prober, varier: Varier, writer: Reproducer, effect: Effect) -> None:
        self.prober, self.varier, self.writer, self.effect = prober, varier, writer, effect
        self.variations = prober.seen[effect]

    def witness(self) -> Witness | None:
        """None unless a stand-alone script shows the effect in a fresh process."""
        if self.effect == CRASH:
            return self._crash()
        for index, variation in enumerate(self.variations[:_MOST_CANDIDATES]):
            needed = self._needed(variation)
            shrunk = [] if index else [self._smallest(needed.case())]
            for case in (*shrunk, variation.case()):
                outcome = self.prober.outcome(case, self.effect)
                sighting = sighting_of(outcome, self.effect)
                if sighting and (script := self._confirmed(outcome.case, sighting)):
                    condition = self._condition(needed)
                    return Witness(sighting.detail, condition, script, sighting.results)
        return None

    def _crash(self) -> Witness | None:
        """A crash is not shrunk, since each try would cost a process."""
        outcomes = [self.prober.outcome(v.case(), CRASH) for v in self.variations]
        for outcome in outcomes[:_MOST_CANDIDATES]:
            sighting = sighting_of(outcome, CRASH)
            case = self.prober.sandbox.fit(self.prober.key, outcome.case)
            if case is None or not sighting:
                continue
            if is_stall(outcome) and sum(map(is_stall, outcomes)) > 1:
                # It has stalled in two processes already.
                return Witness(sighting.detail, None, next(self.writer.scripts(case, sighting)))
            if script := self._confirmed(case, sighting):
                return Witness(sighting.detail, None, script)
        return None

    def _confirmed(self, case: Case, sighting: Sighting) -> str | None:
        fails = self.prober.sandbox.fails
        script = next(filter(fails, self.writer.scripts(case, sighting)), None)
        # A wild write hits whatever lies there, so the proof must hold with the heap laid out anew.
        is_wild = self.prober.deaths or self.prober.overruns
        if script and is_wild and self.effect != CRASH and not fails(script, scattered=True):
            return None
        return script

    def _shows(self, case: Case) -> bool | None:
        outcome = self.prober.outcome(case, self.effect)
        return bool(sighting_of(outcome, self.effect)) if outcome.returned else None

    def _needed(self, variation: Variation) -> Variation:
        """The variation with only the edits and the optional arguments that the effect needs."""
        base, edits = variation.base, list(variation.edits)
        for index in reversed(range(len(edits))):
            edit = edits[index]
            divisible = edit.facet in (Facet.DTYPE, Facet.FILL, Facet.LAYOUT, Facet.FORM)
            parts = [[part] for part in edit.parts() if divisible]
            for replacement in ([], *parts):
                shorter = [*edits[:index], *replacement, *edits[index + 1 :]]
                if self._shows(Variation(base, tuple(shorter)).case()):
                    edits = shorter
                    break
        for argument in self.varier.guesser.free:
            if argument.default or argument.is_optional:
                simpler = Variation(base | {argument.name: default_of(argument)}, tuple(edits))
                base = simpler.base if self._shows(simpler.case()) else base
        return Variation(base, tuple(edits))

    def _smallest(self, case: Case) -> Case:
        for edit in self._simplifications(case):
            simpler = edit.apply(case)
            if simpler != case and elements(simpler) <= elements(case) and self._shows(simpler):
                case = simpler
        return case

    def _simplifications(self, case: Case) -> Iterator[Edit]:
        inputs = self.varier.inputs(case)
        yield from (Edit(Facet.RANK, inputs, rank) for rank in (3, 2, 1))
        for size in reversed(self.varier.distinct_sizes(case)):
            for smaller in (2, 3, size // 16, size // 2):
                if 1 < smaller < size:
                    yield from self.varier.resizings(case, ((size, smaller),))
        if not self.prober.overruns:
            padded = [n for n in case if any(s.layout == "padded" for s in specs_in(case[n]))]
            yield Edit(Facet.LAYOUT, tuple(padded), "plain")
            yield from (Edit(Facet.LAYOUT, (name,), "plain") for name in padded)

    def _condition(self, first: Variation) -> str | None:
        """None unless a few alternatives cover every call that showed the effect."""
        if self.effect.kind is Kind.BREAKS_ON_OVERLAP and self.prober.has_seen(Kind.DIFFERS):
            return None  # Overlap is tried only in the calls that do not differ anyway.
        alternatives: list[list[Clause]] = []
        unexplained, witness = self.variations, first
        while len(alternatives) < _MOST_ALTERNATIVES:
            found = clauses(witness, self.effect.argument, self.varier, self._shows)
            if not found:
                return None
            alternatives.append(found)
            unexplained = [
                v for v in unexplained[1:] if not all(clause.covers(v) for clause in found)
            ]
            if not unexplained:
                needed = _without_redundant(alternatives, self.variations)
                return _worded([[clause.text for clause in each] for each in needed])
            witness = self._needed(unexplained[0])
        return None


def _without_redundant(
    alternatives: list[list[Clause]], seen: list[Variation]
) -> list[list[Clause]]:
    """Leave out those that cover no call alone, the longest first."""
    kept = list(alternatives)
    for ours in sorted(alternatives, key=len, reverse=True):
        others = [each for each in kept if each is not ours]
        if all(any(all(clause.covers(v) for clause in each) for each in others) for v in seen):
            kept = others
    return kept


def _worded(alternatives: list[list[str]]) -> str:
    """An alternative that asks all that another asks, and more, adds nothing."""
    kept = (ours for ours in alternatives if not any({*other} < {*ours} for other in alternatives))
    return "; or ".join(dict.fromkeys(" and ".join(texts) for texts in kept))
