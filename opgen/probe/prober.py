"""Run the cases of one op, and keep account of what they show."""

from collections import Counter, defaultdict
from typing import Any

from opgen.probe.case import Case, elements, fingerprint, specs_of
from opgen.probe.edits import Variation
from opgen.probe.effects import Effect, Kind
from opgen.probe.observe import Sighting
from opgen.probe.reader import Word
from opgen.probe.sandbox import HUNG, SWOLLEN, Sandbox
from opgen.probe.search import is_substantial
from opgen.probe.trial import Depth, Outcome

CRASH = Effect(Kind.CRASHES)

# Each death costs a new process, and each stall the whole time limit.
_MOST_DEATHS = 20
_MOST_STALLS = 2
_DEATHS_OF_ONE_KIND = 2
_SMALL = 256


class Prober:
    """`seen` has, for each effect, the variations that showed it, in the order of their calls."""

    def __init__(self, sandbox: Sandbox, key: Any, words: dict[Word, None]) -> None:
        self.sandbox, self.key, self.words = sandbox, key, words
        self.calls = self.deaths = self.stalls = self._mishaps = 0
        self.checked = self.is_python = False
        self.given: dict[str, Case] = {}
        self.seen: defaultdict[Effect, list[Variation]] = defaultdict(list)
        self._outcomes: dict[object, Outcome] = {}
        self._fatal: Counter[object] = Counter()

    @property
    def is_spent(self) -> bool:
        return self.deaths >= _MOST_DEATHS or self.stalls >= _MOST_STALLS + self.checked

    @property
    def overruns(self) -> bool:
        return self.has_seen(Kind.OVERRUNS)

    def has_seen(self, kind: Kind) -> bool:
        return any(effect.kind is kind for effect in self.seen)

    def guess(self, case: Case) -> Outcome | None:
        """None for a case that has been tried."""
        return None if self.is_spent or fingerprint(case) in self._outcomes else self.attempt(case)

    def attempt(self, case: Case) -> Outcome:
        """Run a case that the kernel is likely to refuse."""
        outcome = self.explore(Variation(case), Depth.GUESS)
        if self.calls == 1 and outcome.returned:
            self.deaths = 0  # What it took to find a valid case must not cut short its variation.
        return outcome

    def explore(self, variation: Variation, depth: Depth = Depth.USUAL) -> Outcome:
        """Run a case for the record."""
        case = variation.case()
        key = fingerprint(case)
        if key in self._outcomes:
            return self._outcomes[key]
        if self.is_spent or (self._fatal and self._is_doomed(variation)):
            return Outcome(case, error="not tried")
        outcome = self.sandbox.run(self.key, case, depth)
        if outcome.crash:
            outcome = self._after_death(variation, outcome)
        self._outcomes[key] = outcome
        self.words.update(dict.fromkeys(outcome.words))
        self.is_python |= outcome.is_python
        if outcome.returned:
            self._count(outcome)
        for effect in dict.fromkeys(sighting.effect for sighting in outcome.sightings):
            self.seen[effect].append(variation)
        return outcome

    def _is_doomed(self, variation: Variation) -> bool:
        """Whether it has an edit that has stalled, or one like those that keep killing."""
        return any(
            self._fatal[edit] or self._fatal[edit[:2]] >= _DEATHS_OF_ONE_KIND
            for edit in variation.edits
        )

    def _after_death(self, variation: Variation, outcome: Outcome) -> Outcome:
        stalled = is_stall(outcome)
        self.stalls += stalled
        self.deaths += 1
        if not stalled and CRASH not in self.seen:
            # An earlier call may have corrupted the heap, or a call other than the op's died.
            outcome = self.sandbox.run(self.key, outcome.case, Depth.SINGLE)
        if outcome.crash and len(variation.edits) == 1:
            self._fatal[variation.edits[0] if stalled else variation.edits[0][:2]] += 1
        # To run out of time or memory on an input that opgen has blown up is no fault.
        blown_up = elements(outcome.case) > max(_SMALL, elements(variation.base))
        if outcome.crash and not (stalled and blown_up):
            self.seen[CRASH].append(variation)
        return outcome

    def _count(self, outcome: Outcome) -> None:
        self.calls += 1
        self.checked = self.checked or is_substantial(outcome.case)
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
        if self._mishaps >= _MOST_DEATHS:
            return Outcome(case, error="not tried")
        outcome = self.sandbox.run(self.key, case, Depth.THOROUGH if thorough else Depth.USUAL)
        if outcome.crash:
            self._mishaps += _MOST_DEATHS if is_stall(outcome) else 1
        self._outcomes.setdefault(key, outcome)
        return outcome


def is_stall(outcome: Outcome) -> bool:
    return bool(outcome.crash and outcome.crash.startswith((HUNG, SWOLLEN)))


def sighting_of(outcome: Outcome, effect: Effect) -> Sighting | None:
    if effect == CRASH:
        return Sighting(CRASH, f"the process {outcome.crash}") if outcome.crash else None
    return next((s for s in outcome.sightings if s.effect == effect), None)
