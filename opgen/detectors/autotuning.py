"""Autotuned kernels: timing runs them many times, and any configuration may win on a GPU."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from opgen.detectors import margins, sanitizer
from opgen.detectors.base import Relation
from opgen.detectors.call import Call
from opgen.detectors.gradients.incoming import run_of
from opgen.detectors.gradients.trials import BackwardDetector
from opgen.detectors.observation import Observation
from opgen.detectors.run import Pair, Run
from opgen.effects import Effect, Kind
from opgen.emulator.journal import Journal
from opgen.inputs import fills
from opgen.inputs.case import specs_of
from opgen.repro.helpers.common import Function, KernelError
from opgen.repro.helpers.comparing import Difference
from opgen.repro.terms import Apply, arguments, parameter

_UNSAFE = Effect(Kind.AUTOTUNES_UNSAFELY)


class Autotuning(Relation):
    """Repeats the call as the first of a process makes it, and with each other winner."""

    kinds = tuple(sanitizer.KINDS.values())

    def applies(self) -> bool:
        return self.op.backend.is_emulated

    def tuned_runs(self, call: Call) -> Iterator[tuple[Run, Journal]]:
        if call.journal and call.journal.tunings:
            written = {label: label for label in map(parameter, call.changed)}
            yield replace(call.run, outputs=call.run.outputs | written), call.journal

    def check(self, call: Call) -> Iterator[Observation]:
        found: dict[Effect, Observation] = {}
        for run, journal in self.tuned_runs(call):
            for seen in self._observations(call, run, journal):
                found.setdefault(seen.effect, seen)
        return iter(found.values())

    def pairs(self, call: Call) -> Iterator[Pair]:
        """Which of them are compared depends on the journals, so `check` makes them."""
        return iter(())

    def weigh(self, call: Call, pair: Pair, found: Difference) -> Effect | None:
        """Another order of summation, or of equal elements, is no fault."""
        return None if margins.is_marginal(call, pair.expected, found) else pair.effect

    def _observations(self, call: Call, run: Run, first: Journal) -> Iterator[Observation]:
        kernels = " and ".join(dict.fromkeys(tuning.kernel for tuning in first.tunings))
        timed = run.through(autotuned, 0, True)
        pairs = [Pair(_UNSAFE, f"in the call that tunes {kernels}", run, timed)]
        is_sound, is_extreme = not _has_faults(first), _is_extreme(run)
        for winner in range(1, max(tuning.count for tuning in first.tunings)):
            other = run.through(autotuned, winner, False)
            journal = call.value(Apply(sanitizer.journal_of, other.via, arguments(run.case)))
            circumstance = _circumstance(journal)
            for seen in sanitizer.entries(journal, run.case, other.via):
                yield seen._replace(detail=f"{circumstance}, {seen.detail}")
            # A kernel may draw its random numbers by the block.
            if not (_has_faults(journal) or call.is_random or is_extreme):
                pairs.append(Pair(_UNSAFE, circumstance, run, other))
        for pair in pairs if is_sound else ():
            with suppress(KernelError):
                if changed := self.compare(call, pair):
                    yield changed
                    return


class BackwardAutotuning(BackwardDetector, Autotuning):
    def applies(self) -> bool:
        return self.op.has_autograd and self.op.backend.is_emulated

    def tuned_runs(self, call: Call) -> Iterator[tuple[Run, Journal]]:
        forward = len(call.journal.tunings) if call.journal else 0
        for trial in islice(self.started(call), 1):
            term = Apply(sanitizer.journal_of, trial.both_passes, arguments(call.case))
            if len((journal := call.value(term)).tunings) > forward:
                yield run_of(trial), journal


def _has_faults(journal: Journal) -> bool:
    return any(fault.threads for fault in journal.faults)


def _is_extreme(run: Run) -> bool:
    return any(spec.fill in fills.EXTREME_FILLS for spec in specs_of(run.case))


def _circumstance(journal: Journal) -> str:
    winners = dict.fromkeys(f"{tuning.winner} for {tuning.kernel}" for tuning in journal.tunings)
    return f"if autotuning picks {' and '.join(winners) or 'another configuration'}"


def autotuned(op: Function, winner: int, is_timed: bool) -> Function:
    """The op with that configuration of each kernel. If `is_timed`, each is timed first."""
    from opgen.emulator.tuning import autotuning

    def call(**values: Any) -> Any:
        with autotuning(winner, is_timed):
            return op(**values)

    return call
