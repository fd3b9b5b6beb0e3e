"""List the ops that have no schema, and the Functions that they apply. This runs in the host."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from opgen.backends.base import Backend
from opgen.backends.builder import Builder
from opgen.executor.worker import Worker, gather
from opgen.fuzz.sweep import Sweep
from opgen.inputs.case import SOURCE, Case, Token, leaves
from opgen.repro.helpers.common import KernelError, attempt
from opgen.schema.model import Schema
from opgen.sources.op import Op, OpKind
from opgen.targets.function_target import FunctionTarget, named_members
from opgen.targets.functions import Member, declarations, member_of
from opgen.targets.imports import FunctionGlob, time_to_import
from opgen.targets.launchers.reader import functions_applied_by
from opgen.targets.parameters import parameters_of
from opgen.targets.samples import read_samples, recipe_of
from opgen.targets.torch_ops import backend_of
from opgen.targets.torch_target import TorchLibrary

_MOST_CALLS = 4


class AppliedFunction(NamedTuple):
    """A Function, and calls of it that a checked function has made."""

    op: Op
    calls: list[Case]


def listed(
    library: TorchLibrary, globs: tuple[FunctionGlob, ...], samples: tuple[Path, ...]
) -> list[Op]:
    found = named_members(library, globs).values()
    backend = backend_of(library.device)
    return [op for each in found for op in declarations(each, _examples(each, samples, backend))]


def applied(
    checked: Mapping[FunctionTarget, Sequence[Case]], sweep: Sweep
) -> Iterator[AppliedFunction]:
    """The Functions that these ops apply, by their source or on calls that they have accepted."""
    timeout = sweep.settings.timeout
    worker = Worker(sweep.folder.with_name("output"), time_to_import(timeout))
    worker.submit(_applied, checked, sweep)
    while worker.is_busy:
        yield from gather([worker])
    worker.stop()


def _applied(
    checked: Mapping[FunctionTarget, Sequence[Case]], sweep: Sweep
) -> Iterator[AppliedFunction]:
    for target, cases in checked.items():
        caller, op = target.member(), target.load()
        named = functions_applied_by(caller.value, op.schema)
        calls: dict[Any, list[Case]] = {function: [] for function in named}
        for case in cases[:_MOST_CALLS]:
            for function, call in _applications(target, case, sweep.settings.seed):
                calls.setdefault(function, []).extend(filter(None, [call]))
        for function, made in calls.items():
            is_beside = caller.module.members.get(function.__name__) is function
            beside = Member(function, caller.module, function.__name__) if is_beside else None
            if member := beside or member_of(function):
                examples = [*_examples(member, sweep.samples, op.backend), *made]
                yield from (
                    AppliedFunction(op, made[:_MOST_CALLS]) for op in declarations(member, examples)
                )
            elif not function.__module__.startswith("torch."):
                schema = Schema(function.__name__)
                yield AppliedFunction(
                    Op(schema, function.__module__, kind=OpKind.AUTOGRAD_FUNCTION), []
                )


def _applications(target: FunctionTarget, case: Case, seed: int) -> list[tuple[Any, Case | None]]:
    op, seen, failures = target.load(), [], []
    base = torch.autograd.function._SingleLevelFunction

    def apply(function: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            seen.append((function, _as_case(function, args, kwargs, op.backend)))
        except Exception as error:  # It must not pass for a refusal of the user's code.
            failures.append(error)
        return super(base, function).apply(*args, **kwargs)

    values = Builder(op.backend, seed).build(case)
    args = [values.pop(each.name) for each in op.schema.arguments if not each.keyword_only]
    # If it refuses the call this time, what it has applied by then still counts.
    with patch.object(base, "apply", classmethod(apply)), op.context.enter(), suppress(KernelError):
        attempt(op.callee.function, *args, **values)
    if failures:
        raise failures[0]
    return seen


def _examples(member: Member, samples: tuple[Path, ...], backend: Backend) -> list[Case]:
    """The user's samples of a callable, which show the types of its parameters."""
    given, examples = read_samples(samples), []
    for sample in (*given.get("::".join(member.op_name), ()), *given.get(member.op_name[1], ())):
        arguments = sample.arguments
        if not isinstance(arguments, Mapping):
            names = (each.name for each in parameters_of(member.value))
            arguments = dict(zip(names, arguments, strict=False))
        if sample.source:
            arguments = {name: recipe_of(backend, value, "") for name, value in arguments.items()}
        examples.append(dict(arguments))
    return examples


def _as_case(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], backend: Backend
) -> Case | None:
    """None if some argument has no recipe."""
    values = dict(kwargs)
    for position, formal in enumerate(parameters_of(function)[: len(args)]):
        values[formal.name] = args[position:] if formal.is_variadic else args[position]
    case = {name: recipe_of(backend, value, "") for name, value in values.items()}
    tokens = (leaf for _, leaf in leaves(tuple(case.values())) if isinstance(leaf, Token))
    return None if any(token.kind == SOURCE for token in tokens) else case
