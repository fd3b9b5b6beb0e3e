"""Examine one op from start to finish: fuzz it, prove what was seen, and say how far it got."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from opgen.detectors.base import Depth
from opgen.detectors.catalogue import DETECTORS
from opgen.effects import Effect, Kind, OpResult
from opgen.executor.execution import Execution, Executor, Settings, Status
from opgen.fuzz.budget import BUILTIN, COMPILED, Budget
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import did_work
from opgen.fuzz.fuzzer import Fuzzer
from opgen.fuzz.reasons import (
    GIVE_A_SAMPLE,
    furthest_refusal,
    why_in_doubt,
    why_no_verdict,
    why_unchecked,
)
from opgen.fuzz.stages.source import dictionary_of
from opgen.fuzz.triage import Triage
from opgen.inputs.case import Case, elements, spelled
from opgen.inputs.generator import Generator, NoValueError
from opgen.repro.source import sample_source
from opgen.sources.hints.model import KernelHints
from opgen.targets.base import LoadedOp

_LARGEST_SAMPLE = 1 << 14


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
    none. `is_in_doubt` says that it misbehaved in a way that did not repeat, which an earlier op in
    the same process may have caused. One that is not `is_repeatable` must not be cached.
    """

    result: OpResult
    accepted: Sequence[Case] = ()
    may_borrow: bool = False
    is_in_doubt: bool = False
    is_repeatable: bool = True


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

    triage = Triage(op, context, executor, settings)
    evidence, unproved = triage.run()
    seen_written = {*context.written, *guidance.hints.written}
    for name in op.domain.written:
        if name in given and name not in seen_written and not fuzzer.is_cut_short:
            evidence[Effect(Kind.LEAVES, name)] = triage.unwritten(name, given[name], len(returned))
    doubt = why_in_doubt(fuzzer, evidence, unproved)
    if context.may_be_corrupt:
        executor.restart()

    roots = [root.case for root in context.roots if _is_telling(root.execution, context)]
    example = next(iter((*roots, *working)), None)
    furthest = None if working else furthest_refusal(context, fuzzer.first_goal)
    optionals = (a.name for a in op.schema.arguments if a.is_tensor and a.is_optional)
    result = OpResult(
        len(returned),
        doubt if working else lack or why_unchecked(context, returned, furthest),
        evidence,
        op.tags,
        op.composite,
        has_twin=bool(op.twin),
        never_given=tuple(name for name in optionals if name not in given),
        example=None if example is None else _as_text(op, example),
        sample=_as_sample(op, furthest.case if furthest else example, settings.seed),
        no_verdict=why_no_verdict(context),
        differentiated=context.differentiated,
        written=tuple(a.name for a in op.schema.arguments if a.name in context.written),
        is_gradient_unchecked=_is_gradient_unchecked(op, context, settings),
        counters=fuzzer.counters,
    )
    # Whether a call takes too long depends on what else the machine is doing.
    has_timed_out = any(death.status is Status.TIMEOUT for death in context.deaths[:1])
    return Examination(
        result,
        roots,
        may_borrow=not working,
        is_in_doubt=bool(working and doubt),
        is_repeatable=not unproved and not has_timed_out,
    )


def _context(op: LoadedOp, settings: Settings, guidance: Guidance) -> Context:
    rng = Random(f"{settings.seed} {op.schema.full_name}")
    selected = (each for each in DETECTORS if not settings.kinds.isdisjoint(each.kinds))
    return Context(
        op.domain,
        Generator(op.domain, dictionary_of(guidance.hints), rng),
        guidance.budget or _budget(op, guidance),
        guidance.samples,
        guidance.borrowed,
        guidance.hints,
        depths=frozenset(each.depth for each in selected if each(op).applies()),
    )


def _budget(op: LoadedOp, guidance: Guidance) -> Budget:
    tensors = sum(argument.is_tensor for argument in op.domain.free)
    budget = BUILTIN if op.is_builtin else COMPILED.for_tensors(tensors)
    return budget.for_second_try() if guidance.borrowed else budget


def _is_telling(execution: Execution, context: Context) -> bool:
    """Whether a call counts as a check of the op: it did real work, on its own tensors."""
    is_sample = execution.case in context.samples and bool(
        execution.written or elements(execution.case)
    )
    is_sound = execution.depth >= Depth.THOROUGH and not execution.arguments_of(Kind.OVERREADS)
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
