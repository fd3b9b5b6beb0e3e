"""Examine one op from start to finish."""

from collections.abc import Collection, Sequence
from random import Random
from textwrap import shorten
from typing import Any

from opgen.backends.base import Subject
from opgen.probe.case import Case, Place
from opgen.probe.effects import Effect, Kind, Observations, Witness, firm_first
from opgen.probe.explain import Explainer
from opgen.probe.explore import Explorer
from opgen.probe.guess import Guesser, NoValueError
from opgen.probe.observe import Sighting
from opgen.probe.prober import Prober, sighting_of
from opgen.probe.reproducer import Reproducer
from opgen.probe.sandbox import Sandbox

RANDOM_TAG = "nondeterministic_seeded"
_ONLY_WARNINGS = (Kind.CRASHES, Kind.TOUCHES, Kind.BREAKS_ON_OVERLAP)
_NOT_REPEATED = "which a direct call in a fresh process did not repeat"
_GIVE_A_SAMPLE = "give it a sample with --samples"


def examine(sandbox: Sandbox, key: Any, samples: Sequence[Case] = ()) -> Observations:
    """Search, vary and explain the sandbox's subject `key`, starting from any valid samples."""
    is_used = sandbox.is_running
    seen = _examine(sandbox, key, samples)
    if is_used and seen.reason and seen.reason.endswith(_NOT_REPEATED):
        # An earlier op may have corrupted the process that they shared.
        sandbox.stop()
        return _examine(sandbox, key, samples)
    return seen


def _examine(sandbox: Sandbox, key: Any, samples: Sequence[Case]) -> Observations:
    backend, subject = sandbox.subjects[key]
    guesser = Guesser(backend, subject, Random(f"{sandbox.seed} {subject.schema.full_name}"))
    prober = Prober(sandbox, key, guesser.words)
    explorer = Explorer(prober, guesser)
    try:
        explorer.run(samples)
        reason = None if prober.checked else _why_unchecked(prober, explorer)
    except NoValueError as error:
        reason = None if prober.checked else f"{error}; {_GIVE_A_SAMPLE}"

    writer = Reproducer(backend, subject, sandbox.seed, sandbox.timeout)
    witnesses: dict[Effect, Witness] = {}
    for effect in _undeclared(subject, prober):
        if effect.marginal and any(proven.kind is effect.kind for proven in witnesses):
            continue
        if witness := Explainer(prober, explorer.varier, writer, effect).witness():
            witnesses[effect] = witness
    reason = reason or _why_in_doubt(subject, prober, witnesses)
    if prober.checked and not prober.is_spent:
        witnesses |= _unwritten(subject, prober, writer)
    optionals = (a.name for a in subject.schema.arguments if a.is_tensor and a.is_optional)
    absent = tuple(name for name in optionals if name not in prober.given)
    return Observations(
        prober.calls,
        reason,
        witnesses,
        subject.tags,
        subject.composite,
        has_twin=bool(subject.twin),
        never_given=absent,
    )


def _undeclared(subject: Subject, prober: Prober) -> list[Effect]:
    declared = {Effect(Kind.WRITES, argument.name) for argument in subject.schema.written}
    if RANDOM_TAG in subject.tags:
        declared.add(Effect(Kind.DRAWS))
    # A write that shows needs no page trick to tell of it.
    shown = (e for e in prober.seen if e.kind in (Kind.WRITES, Kind.OVERRUNS))
    declared |= {Effect(Kind.TOUCHES, effect.argument) for effect in shown}
    return sorted(prober.seen.keys() - declared, key=firm_first)


def _why_in_doubt(subject: Subject, prober: Prober, proven: Collection[Effect]) -> str | None:
    """An op that misbehaved is not called clean, even if that could not be proved."""
    if any(effect.kind in (Kind.CRASHES, Kind.OVERRUNS) for effect in proven):
        return None  # That accounts for anything.
    for effect in _undeclared(subject, prober):
        if effect not in proven and effect.kind not in _ONLY_WARNINGS and not effect.marginal:
            seen = sighting_of(prober.outcome(prober.seen[effect][0].case(), effect), effect)
            what = seen.detail if seen else f"it {effect.kind} {effect.argument}"
            return f"in one call {what}, {_NOT_REPEATED}"
    return "its process died too often, and not repeatably" if prober.is_spent else None


def _unwritten(subject: Subject, prober: Prober, writer: Reproducer) -> dict[Effect, Witness]:
    witnesses = {}
    for name in (argument.name for argument in subject.schema.written):
        if name in prober.given and Effect(Kind.WRITES, name) not in prober.seen:
            detail = f"{name} was unchanged after each of {prober.calls} calls"
            sighting = Sighting(Effect(Kind.LEAVES, name), detail, Place(name))
            script = next(writer.scripts(prober.given[name], sighting))
            witnesses[sighting.effect] = Witness(detail, None, script)
    return witnesses


def _why_unchecked(prober: Prober, explorer: Explorer) -> str:
    if explorer.refusal:
        return f"it refused its sample: {_quoted(explorer.refusal)}"
    if prober.calls:
        return f"it returned only on empty tensors; {_GIVE_A_SAMPLE}"
    if error := explorer.finder.search.last_error:
        return f"no valid input found; last error: {_quoted(error)}; {_GIVE_A_SAMPLE}"
    return f"no call returned; {_GIVE_A_SAMPLE}"


def _quoted(error: str) -> str:
    return f'"{shorten(error.partition(": ")[2] or error, 200, placeholder=" ...")}"'
