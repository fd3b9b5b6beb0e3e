"""Examine one op from start to finish: fuzz it, prove what was seen, and say how far it got."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random

from opgen.detectors.catalogue import detectors_for, wanted_kinds
from opgen.detectors.observation import Depth
from opgen.detectors.writes import unwritten
from opgen.effects import FAULTS, Effect, Evidence, Gap, Kind, OpResult
from opgen.executor.execution import Checks, Execution, Executor, Settings, Status
from opgen.fuzz.budget import BUILTIN, COMPILED, EMULATED, Budget
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import did_work
from opgen.fuzz.fuzzer import Fuzzer
from opgen.fuzz.judge import Judge
from opgen.fuzz.order import Order
from opgen.fuzz.reasons import GIVE_A_SAMPLE, furthest_refusal, why_no_verdict, why_unchecked
from opgen.fuzz.verdicts import Confirmed, Flaky, Skipped, Verdict
from opgen.inputs.case import Case, elements, spelled
from opgen.inputs.dictionary import dictionary_of
from opgen.inputs.generator import Generator, NoValueError
from opgen.repro.source import sample_source
from opgen.sources.hints.model import KernelHints
from opgen.targets.base import LoadedOp

_LARGEST_SAMPLE, _MOST_STORED = 1 << 14, 24
_CUT_SHORT = Gap("its process died or stalled so often that fewer calls were tried than usual")


@dataclass(frozen=True)
class Guidance:
    """What is known before the op is run: the user's `samples`, the calls `borrowed` from similar
    ops, and the `hints` in its kernel's source. With `needs_sample` there is no search."""

    samples: Sequence[Case] = ()
    borrowed: Sequence[Case] = ()
    hints: KernelHints = field(default_factory=KernelHints)
    needs_sample: bool = False
    budget: Budget | None = None


@dataclass(frozen=True)
class Examination:
    """A result, with what the rest of the run needs to know of how it came about.

    `accepted` are ordinary calls that the kernel took, and `may_borrow` says that the search found
    none, but only got as far as `furthest`. `is_in_doubt` says that it misbehaved in a way that did
    not repeat, which an earlier op in the same process may have caused. While the calls of its
    `corpus` do what they did, the result stands. One with no corpus must not be cached.
    """

    result: OpResult
    accepted: Sequence[Case] = ()
    may_borrow: bool = False
    is_in_doubt: bool = False
    corpus: Sequence[tuple[Checks, Sequence[Case]]] = ()
    furthest: Case | None = None

    def lend(self, names: Container[str]) -> list[Case]:
        """Where the search for another form of the op should start, as those of its arguments."""
        cases = filter(None, (*self.accepted[:1], self.furthest))
        return [{name: value for name, value in case.items() if name in names} for case in cases]

    def with_second_try(self, second: "Examination") -> "Examination":
        """The second speaks for the op only if it got further. What either has proved is kept."""
        is_further = not second.result.reason or second.result.is_internal_error
        best, other = (second, self) if is_further else (self, second)
        known = {(effect.kind, effect.argument) for effect in best.result.evidence}
        rest = {e: p for e, p in other.result.evidence.items() if (e.kind, e.argument) not in known}
        is_cached = best.result.is_cached and other.result.is_cached
        evidence = {**best.result.evidence, **rest}
        return replace(best, result=replace(best.result, evidence=evidence, is_cached=is_cached))


def examine(
    op: LoadedOp, executor: Executor, settings: Settings, guidance: Guidance
) -> Examination:
    context = _context(op, settings, guidance)
    fuzzer, lack = Fuzzer(context, executor), None
    if guidance.needs_sample:
        fuzzer.first_goal.limit = 0
    elif op.reference:  # What its reference took, it must take, so there is little to search for.
        fuzzer.first_goal.limit = len(guidance.borrowed) + context.budget.repair
    try:
        fuzzer.run()
    except NoValueError as error:
        lack = f"{error}; {GIVE_A_SAMPLE}"
    returned = context.accepted_calls()
    working = [execution.case for execution in returned if _is_telling(execution, context)]
    # By argument, the first of them in which it has elements.
    given = {n: case for case in reversed(working) for n in case if elements({n: case[n]})}
    order = Order(op, context, executor)
    if Kind.HIDDEN_STATE in settings.kinds and order.applies() and (found := order.check()):
        context.record(found)
    for name in () if fuzzer.is_cut_short else op.domain.written:
        if name in given and name not in (*context.written, *guidance.hints.written):
            seen = unwritten(name, given[name], len(returned))
            context.record(Execution(given[name], Status.OK, observations=(seen,)))

    verdicts = Judge(op, context, executor, settings).verdicts()
    if context.may_be_corrupt:
        executor.restart()
    seeds = [seed.case for seed in context.seeds if _is_telling(seed.execution, context)]
    example = next(iter((*seeds, *working)), None)
    furthest = None if working else furthest_refusal(context, fuzzer.first_goal)
    refused = furthest.case if furthest else None
    optionals = (a.name for a in op.schema.arguments if a.is_tensor and a.is_optional)
    result = OpResult(
        len(returned),
        None if working else lack or why_unchecked(context, returned, furthest),
        tags=op.tags,
        composite=op.composite,
        has_twin=bool(op.twin),
        never_given=tuple(name for name in optionals if name not in given),
        example=None if example is None else _as_text(op, example),
        sample=_as_sample(op, refused or example, settings.seed),
        no_verdict=why_no_verdict(context),
        gaps=(_CUT_SHORT,) if fuzzer.is_cut_short and working else (),
        differentiated=context.differentiated,
        written=tuple(a.name for a in op.schema.arguments if a.name in context.written),
        is_gradient_unchecked=_is_gradient_unchecked(op, context, settings),
        counters=fuzzer.counters,
    )
    result = _with_verdicts(result, verdicts)
    is_in_doubt = any(isinstance(each, Flaky) and not each.is_mild for each in verdicts.values())
    # Whether a call takes too long depends on what else the machine is doing.
    has_timed_out = any(Status.TIMEOUT in crash.lost for crash in context.crashes)
    is_repeatable = not (has_timed_out or is_in_doubt or result.is_internal_error)
    corpus = _corpus(context, verdicts, furthest) if is_repeatable else ()
    return Examination(result, seeds, not working, is_in_doubt, corpus, refused)


def _with_verdicts(result: OpResult, verdicts: Mapping[Effect, Verdict]) -> OpResult:
    """An op that misbehaved is not called clean, even if that could not be proved."""
    evidence: dict[Effect, Evidence] = {}
    gaps = list(result.gaps)
    for effect, verdict in verdicts.items():
        match verdict:
            case Confirmed():
                evidence.setdefault(verdict.effect, verdict.evidence)
            case Flaky() if effect.kind in (Kind.CRASHES, Kind.HANGS):
                proof = Evidence(f"{verdict.detail}, which a new process did not repeat")
                evidence.setdefault(replace(effect, marginal=True), proof)
            case Flaky():
                end = "which a new process did not repeat"
                if verdict.broke:
                    end = "and its reproducer did not run to the end"
                text = f"in one call {verdict.detail}, {end}"
                gaps.append(Gap(text, fails_strict=verdict.broke or not verdict.is_mild))
                if not verdict.is_mild:
                    result = replace(result, reason=result.reason or text)
            case Skipped() if effect.kind is Kind.BREAKS_CHECK:
                reason = f"opgen itself failed on it: {verdict.reason}"
                result = replace(result, reason=reason, is_internal_error=True)
            case Skipped():
                gaps.append(Gap(*verdict))
    return replace(result, evidence=evidence, gaps=tuple(dict.fromkeys(gaps)))


def _corpus(
    context: Context, verdicts: Mapping[Effect, Verdict], furthest: Execution | None
) -> list[tuple[Checks, list[Case]]]:
    """A call for each path that the kernel took, for each finding, and for where it was refused."""
    entries = [entry.case for entry in context.corpus if entry.reached or entry.news]
    cases = [case for case in entries if elements(case) <= _LARGEST_SAMPLE][:_MOST_STORED]
    tried = [each.case for each in islice(context.history.values(), 1)]
    corpus = [(Checks(keeps_outputs=True), cases + ([furthest.case] if furthest else tried))]
    corpus.append((Checks(Depth.THOROUGH), cases[:1]))
    for effect in (effect for effect in verdicts if effect.kind in FAULTS):
        execution = context.failures[effect][0]
        seen = execution.observation(effect)
        if seen and (seen.depth or 0) < Depth.DEEP and Status.OUT_OF_MEMORY not in execution.lost:
            corpus.append((Checks(execution.depth, (effect.kind,)), [execution.case]))
    return corpus


def _context(op: LoadedOp, settings: Settings, guidance: Guidance) -> Context:
    rng, kinds = Random(f"{settings.seed} {op.schema.full_name}"), wanted_kinds(op, settings.kinds)
    return Context(
        op.domain,
        Generator(op.domain, dictionary_of(guidance.hints), rng),
        guidance.budget or _budget(op, guidance),
        guidance.samples,
        guidance.borrowed,
        guidance.hints,
        depths=frozenset(d.depth for d in detectors_for(op) if not kinds.isdisjoint(d.kinds)),
    )


def _budget(op: LoadedOp, guidance: Guidance) -> Budget:
    tensors = sum(argument.is_tensor for argument in op.domain.free)
    budget = EMULATED if op.backend.is_emulated else COMPILED
    budget = BUILTIN if op.is_builtin else budget.for_tensors(tensors)
    return budget.for_second_try() if guidance.borrowed else budget


def _is_telling(execution: Execution, context: Context) -> bool:
    """Whether a call counts as a check of the op: it did real work, on its own tensors."""
    is_sample = execution.case in context.samples and bool(
        execution.written or elements(execution.case)
    )
    is_sound = execution.depth >= Depth.THOROUGH and not execution.arguments_of(
        Kind.OUT_OF_BOUNDS_READ
    )
    return is_sound and (
        did_work(context.domain, execution)
        or (is_sample and any(r.numel for r in execution.results))
    )


def _is_gradient_unchecked(op: LoadedOp, context: Context, settings: Settings) -> bool:
    is_wanted = Kind.WRONG_GRADIENT in settings.kinds and not op.is_builtin
    kinds = {effect.kind for effect in context.failures}
    has_backward = not kinds.isdisjoint((Kind.DIFFERENTIATES, Kind.BACKWARD_RAISES))
    # What only looked like rounding is no gap if other calls show the gradient to be wrong.
    may_round = Kind.ROUNDS in kinds and Kind.WRONG_GRADIENT not in kinds
    rounds = may_round or Effect(Kind.ROUNDS) in context.failures
    was_compared = Kind.COMPARES_GRADIENT in kinds and not rounds
    return is_wanted and has_backward and not was_compared


def _as_sample(op: LoadedOp, case: Case | None, seed: int) -> str | None:
    is_printable = case and elements(case) <= _LARGEST_SAMPLE
    return sample_source(case, seed, op.backend.dialect) if case and is_printable else None


def _as_text(op: LoadedOp, case: Case) -> str:
    return f"{op.schema.full_name}({', '.join(f'{n}={spelled(v)}' for n, v in case.items())})"
