"""Run the cases of one op, and keep account of what they show."""

from collections import defaultdict
from typing import Any

from opgen.probe.case import Case, fingerprint, specs_of
from opgen.probe.edits import Variation
from opgen.probe.effects import Effect, Kind
from opgen.probe.observe import Sighting
from opgen.probe.reader import Word
from opgen.probe.sandbox import HUNG, SWOLLEN, Sandbox
from opgen.probe.search import is_substantial
from opgen.probe.trial import Depth, Outcome

CRASH = Effect(Kind.CRASHES)

# Each death costs a new process, and each stall the whole time limit.
_MOST_DEATHS = 12
_MOST_STALLS = 2


class Prober:
    """`seen` has, for each effect, the variations that showed it, in the order of their calls."""

    def __init__(self, sandbox: Sandbox, key: Any, words: dict[Word, None]) -> None:
        self.sandbox, self.key, self.words = sandbox, key, words
        self.calls = self.deaths = self.stalls = 0
        self.checked = self.is_python = False
        self.errors: dict[str, None] = {}
        self.given: dict[str, Case] = {}
        self.seen: defaultdict[Effect, list[Variation]] = defaultdict(list)
        self._outcomes: dict[object, Outcome] = {}

    @property
    def is_spent(self) -> bool:
        most_deaths = _MOST_DEATHS if self.checked else 2 * _MOST_DEATHS
        return self.deaths >= most_deaths or self.stalls >= _MOST_STALLS

    @property
    def overruns(self) -> bool:
        return any(effect.kind is Kind.OVERRUNS for effect in self.seen)

    def guess(self, case: Case) -> Outcome | None:
        if self.is_spent or fingerprint(case) in self._outcomes:
            return None
        return self.explore(Variation(case), Depth.GUESS)

    def explore(
        self, variation: Variation, depth: Depth = Depth.USUAL, huge: bool = False
    ) -> Outcome:
        """Run a case for the record. To run out of time or memory on a `huge` one is no fault."""
        case = variation.case()
        key = fingerprint(case)
        if key in self._outcomes:
            return self._outcomes[key]
        if self.is_spent:
            return Outcome(case, error="not tried")
        outcome = self.sandbox.run(self.key, case, depth)
        if outcome.crash and not is_stall(outcome.crash):
            # An earlier call may have corrupted the heap, or a call other than the op's died.
            self.deaths += 1
            outcome = self.sandbox.run(self.key, case, Depth.SINGLE)
        self._outcomes[key] = outcome
        self.words.update(dict.fromkeys(outcome.words))
        self.is_python |= outcome.is_python
        if outcome.crash:
            self.stalls += is_stall(outcome.crash)
            if not (huge and is_stall(outcome.crash)):
                self.seen[CRASH].append(variation)
        elif outcome.error:
            self.errors[outcome.error] = None
        else:
            self._record(variation, outcome)
        return outcome

    def _record(self, variation: Variation, outcome: Outcome) -> None:
        self.calls += 1
        self.checked = self.checked or is_substantial(outcome.case)
        for effect in dict.fromkeys(sighting.effect for sighting in outcome.sightings):
            self.seen[effect].append(variation)
        for name, value in outcome.case.items():
            if name not in self.given and any(spec.numel for spec in specs_of({name: value})):
                self.given[name] = outcome.case

    def outcome(self, case: Case, effect: Effect) -> Outcome:
        """Run a case in order to explain an effect, off the record."""
        key = fingerprint(case)
        known = self._outcomes.get(key)
        thorough = effect.kind in (Kind.BREAKS_ON_OVERLAP, Kind.FAKE_DIFFERS)
        if known and (not thorough or not known.returned or sighting_of(known, effect)):
            return known
        depth = Depth.SINGLE if effect == CRASH else Depth.THOROUGH if thorough else Depth.USUAL
        outcome = self.sandbox.run(self.key, case, depth)
        self._outcomes.setdefault(key, outcome)
        return outcome


def is_stall(crash: str) -> bool:
    return crash.startswith((HUNG, SWOLLEN))


def sighting_of(outcome: Outcome, effect: Effect) -> Sighting | None:
    if effect == CRASH:
        return Sighting(CRASH, f"the process {outcome.crash}") if outcome.crash else None
    return next((s for s in outcome.sightings if s.effect == effect), None)
