"""Loops and branches, for a batch whose programs need not agree on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton.batch import Batch, along_programs
from opgen.emulator.triton.dataflow import branches
from opgen.emulator.triton.effects import WAITING, Perform
from opgen.emulator.triton.ir import BasicBlock, Operation
from opgen.runtime.arrays import Array

# It binds a block's parameters, runs it, and gives the operands of its last operation.
RunBlock = Callable[[Batch, Sequence[Array]], list[Array]]
Translate = Callable[[BasicBlock], RunBlock]

# A `while` loop is looked at this often, to see whether anything still changes.
_ROUNDS_BETWEEN_LOOKS = 64


def _for_some(batch: Batch, chosen: Array, run: RunBlock, passed: Sequence[Array]) -> list[Array]:
    """Run a block with only the `chosen` programs active."""
    before, batch.active = batch.active, None if chosen.all() else chosen
    results = run(batch, passed)
    batch.active = before
    return results


def _merged(chosen: Array, theirs: Sequence[Array], others: Sequence[Array]) -> list[Array]:
    if chosen.all():
        return list(theirs)
    pairs = zip(theirs, others, strict=True)
    return [np.where(along_programs(chosen, one), one, other) for one, other in pairs]


def _if(operation: Operation, translate: Translate) -> Perform:
    then, *otherwise = (translate(region[0]) for region in operation.regions if region)

    def branch(batch: Batch, condition: Array) -> list[Array]:
        taken, skipped = batch.among_active(condition), batch.among_active(~condition)
        results = _for_some(batch, taken, then, ()) if taken.any() else None
        if not otherwise or not skipped.any():
            return results or []
        others = _for_some(batch, skipped, otherwise[0], ())
        return others if results is None else _merged(taken, results, others)

    return branch


def _for(operation: Operation, translate: Translate) -> Perform:
    body = translate(operation.regions[0][0])

    def loop(batch: Batch, start: Array, stop: Array, step: Array, *initial: Array) -> list[Array]:
        entered = batch.among_active(start < stop)
        if (entered & (step <= 0)).any():
            raise NotCoveredError("a loop whose step is not positive", operation.line)
        rounds = np.where(entered, -((start.astype(np.int64) - stop) // step), 0)

        def advance(index: Array, chosen: Array, carried: list[Array]) -> list[Array]:
            return _merged(chosen, _for_some(batch, chosen, body, [index, *carried]), carried)

        carried, index = list(initial), start
        fewest, most = rounds.min(), rounds.max()
        history = [carried]
        for done in range(min(most, 2) if batch.memory.shortens_loops else most):
            if done < fewest:
                carried = body(batch, [index, *carried])
            else:
                carried = advance(index, done < rounds, carried)
            index = index + step
            if done < 2:
                history.append(carried)
        if batch.memory.shortens_loops and most > 2:
            skipped = np.maximum(rounds - 3, 0)
            carried = [_extrapolated(skipped, *values) for values in zip(*history, strict=True)]
            last = (index + skipped * step).astype(np.result_type(start, stop))
            carried = advance(last, rounds > 2, carried)
        return carried

    return loop


def _extrapolated(rounds: Array, first: Array, second: Array, third: Array) -> Array:
    """What a value of a loop is after more rounds, if it is an index that grows steadily."""
    if third.dtype.kind != "i":
        return third
    step = third - second
    steady = np.where(step == second - first, step, 0)
    later: Array = third + steady * along_programs(rounds, third)
    return later.astype(third.dtype)


def _while(operation: Operation, translate: Translate) -> Perform:
    test, body = (translate(region[0]) for region in operation.regions)
    inner = [x for each in operation.walk() for x in each.results if not x.type.shape]

    def loop(batch: Batch, *initial: Array) -> list[Array]:
        condition, *results = test(batch, initial)
        looping, state = batch.among_active(condition), None
        for done in count(1):
            if not looping.any():
                break
            carried = _for_some(batch, looping, body, results)
            condition, *passed = _for_some(batch, looping, test, carried)
            results, looping = _merged(looping, passed, results), looping & condition
            if done % _ROUNDS_BETWEEN_LOOKS == 0:
                if batch.memory.shortens_loops:
                    break
                seen = [*results, *(batch.values[value.slot] for value in inner)]
                before, state = state, [each.tobytes() for each in seen if each is not None]
                if before == state and looping.any():
                    raise NotCoveredError(WAITING, operation.line)
        return results

    return loop


@dataclass
class _Arrivals:
    """The programs that have reached a block, with the values that they brought."""

    programs: Array
    passed: list[Array]


def function_body(function: Operation, translate: Translate) -> Perform:
    """A function has several blocks if it returns early. Its branches only go forward."""
    blocks = {block.label: block for block in function.regions[0]}
    runs = {label: translate(block) for label, block in blocks.items()}
    if len(blocks) == 1:
        (only,) = runs.values()
        return lambda batch, *arguments: only(batch, arguments)
    ends = {label: block.operations[-1] for label, block in blocks.items()}
    successors = TopologicalSorter({label: end.successors for label, end in ends.items()})
    order = list(successors.static_order())[::-1]

    def call(batch: Batch, *arguments: Array) -> list[Array]:
        everyone = batch.among_active(np.ones(1, bool))
        waiting: dict[Any, _Arrivals] = {next(iter(blocks)): _Arrivals(everyone, list(arguments))}

        def arrive(label: str | None, programs: Array, passed: list[Array]) -> None:
            if not programs.any():
                return
            if earlier := waiting.get(label):
                passed = _merged(programs, passed, earlier.passed)
                programs = programs | earlier.programs
            waiting[label] = _Arrivals(programs, passed)

        for label in order:
            if label not in waiting:
                continue
            here, end = waiting.pop(label), ends[label]
            results = _for_some(batch, here.programs, runs[label], here.passed)
            if end.name == "cf.cond_br":
                condition = results.pop(0)
                (taken, passed), (skipped, _) = branches(end)
                arrive(taken, here.programs & condition, results[: len(passed)])
                arrive(skipped, here.programs & ~condition, results[len(passed) :])
            else:
                arrive(next(iter(end.successors), None), here.programs, results)
        return waiting[None].passed

    return call


BUILDERS: dict[str, Callable[[Operation, Translate], Perform]] = {
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
}
