"""Examine one op from start to finish: fuzz it, prove what was seen, and say how far it got."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from opgen.detectors.base import Depth
from opgen.detectors.catalogue import DETECTORS
from opgen.effects import Effect, Evidence, Kind, OpResult
from opgen.executor.execution import Execution, Executor, Settings, Status
from opgen.fuzz.budget import BUILTIN, COMPILED, Budget
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import did_work
from opgen.fuzz.fuzzer import Fuzzer
from opgen.fuzz.order import order_dependence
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
from opgen.sources.cpp.hints.model import KernelHints
from opgen.targets.base import LoadedOp

# These are warnings at most, so failing to prove one leaves no doubt about the op.
_HARMLESS: tuple[Kind, ...] = (
    Kind.TOUCHES,
    Kind.BREAKS_ON_OVERLAP,
    Kind.BREAKS_ON_EXPANDED,
    Kind.GROWS,
)
_HARMLESS += (
    Kind.LACKS_FAKE,
    Kind.FIXES_SIZE,
    Kind.NEEDS_SYMINT,
    Kind.COMPILED_RAISES,
    Kind.COMPILED_BACKWARD_RAISES,
)
_HARMLESS += (Kind.IGNORES_STRIDES, Kind.KEEPS_VERSION, Kind.LACKS_GRADIENT)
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
    rng = Random(f"{settings.seed} {op.schema.full_name}")
    generator = Generator(op.domain, dictionary_of(guidance.hints), rng)
    budget = guidance.budget or _budget(op, guidance)
    context = Context(
        op.domain, generator, budget, guidance.samples, guidance.borrowed, guidance.hints
    )
    selected = (each for each in DETECTORS if not settings.kinds.isdisjoint(each.kinds))
    context.depths = frozenset(each.depth for each in selected if each(op).applies())
    fuzzer, lack = Fuzzer(context, executor), None
    if guidance.needs_sample:
        fuzzer.first_goal.limit = 0
    elif op.reference:  # What its reference took, it must take, so there is little to search for.
        fuzzer.first_goal.limit = len(guidance.borrowed) + budget.repair
    try:
        fuzzer.run()
    except NoValueError as error:
        lack = f"{error}; {GIVE_A_SAMPLE}"
    returned = list({id(e): e for e in context.history.values() if e.returned}.values())
    working = [e for e in returned if _is_telling(e, context)]

    triage = Triage(op, context, executor, settings)
    evidence: dict[Effect, Evidence] = {}
    unproved = []
    for effect in triage.effects():
        if effect.marginal and any(known.kind is effect.kind for known in evidence):
            continue
        if proof := triage.evidence(effect):
            evidence[effect] = proof
        elif effect.kind not in _HARMLESS and not effect.marginal:
            unproved.append(effect)
    # A kernel that strays from its tensors reads whatever earlier calls have left there.
    is_open = Kind.REMEMBERS in settings.kinds and Effect(Kind.REMEMBERS) not in evidence
    if (
        is_open
        and not triage.strays
        and (proof := order_dependence(op, context, executor, settings.seed))
    ):
        evidence[Effect(Kind.REMEMBERS)] = proof
    for kind in (Kind.CRASHES, Kind.FAULTS_DEVICE):
        if kind in settings.kinds and (proof := triage.crash(kind)):
            evidence[Effect(kind)] = proof

    given = {
        name: e.case for e in reversed(working) for name in e.case if elements({name: e.case[name]})
    }
    if not fuzzer.is_cut_short:
        for name in op.domain.written:
            if name in given and name not in context.written and name not in guidance.hints.written:
                evidence[Effect(Kind.LEAVES, name)] = triage.unwritten(
                    name, given[name], len(returned)
                )
    doubt = why_in_doubt(fuzzer, evidence, unproved)
    if context.may_be_corrupt:
        executor.restart()

    roots = [root.case for root in context.roots if _is_telling(root.execution, context)]
    example = next(iter((*roots, *(execution.case for execution in working))), None)
    furthest = furthest_refusal(context, fuzzer.first_goal)
    sample = example or (furthest.case if furthest else None)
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
        sample=sample_source(sample, settings.seed, op.backend.dialect)
        if sample and elements(sample) <= _LARGEST_SAMPLE
        else None,
        no_verdict=why_no_verdict(context),
        differentiated=context.differentiated,
        is_gradient_unchecked=Kind.WRONG_GRADIENT in settings.kinds
        and bool(context.differentiated and not op.is_builtin)
        and Effect(Kind.COMPARES_GRADIENT) not in context.failures,
        counters=fuzzer.counters,
    )
    # Whether a call takes too long depends on what else the machine is doing.
    is_repeatable = not unproved and all(d.status is not Status.TIMEOUT for d in context.deaths[:1])
    may_borrow = not working
    return Examination(result, roots, may_borrow, bool(working and doubt), is_repeatable)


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


def _as_text(op: LoadedOp, case: Case) -> str:
    return f"{op.schema.full_name}({', '.join(f'{n}={spelled(v)}' for n, v in case.items())})"
