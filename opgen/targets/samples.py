"""Example arguments that a user gives, for ops whose valid inputs the search does not find."""

import runpy
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opgen.backends.base import Backend
from opgen.errors import OpgenError
from opgen.inputs.case import SOURCE, Case, Given, TensorSpec, Token, Value
from opgen.inputs.domain import default_of
from opgen.inputs.recording import read_recording
from opgen.inputs.strides import named, place
from opgen.schema.model import Schema


class Sample(NamedTuple):
    """Live arguments, by name or in order. `source` is an expression that makes them anew.

    A recorded sample has no `source`, and its arguments are recipes already.
    """

    arguments: Mapping[str, Any] | Sequence[Any]
    source: str | None
    origin: str


@cache
def read_samples(paths: tuple[Path, ...]) -> dict[str, list[Sample]]:
    """The calls in each recording or Python file, by the op's name as the file spells it."""
    samples: defaultdict[str, list[Sample]] = defaultdict(list)
    for path in paths:
        # By its name, so that nothing in a recording can get it run as a program.
        if path.suffix != ".py":
            for name, cases in read_recording(path).items():
                origin = f"{path}: a recorded call of {name}"
                samples[name] += [Sample(case, None, origin) for case in cases]
            continue
        for name, calls in _table(path).items():
            if not isinstance(name, str) or not isinstance(calls, list):
                raise OpgenError(f"{path}: SAMPLES[{name!r}] must be a list of calls")
            for index, call in enumerate(calls):
                item = f"[{name!r}][{index}]"
                if not isinstance(call, dict | tuple):
                    raise OpgenError(f"{path}: SAMPLES{item} must be a dict or a tuple")
                source = f'__import__("runpy").run_path({str(path.resolve())!r})["SAMPLES"]{item}'
                sample = Sample(call, source, f"{path}: SAMPLES{item}")
                samples[name.removesuffix(".default")].append(sample)
    return samples


def _table(path: Path) -> Mapping[Any, Any]:
    try:
        table = runpy.run_path(str(path)).get("SAMPLES")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise OpgenError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    if not isinstance(table, dict):
        raise OpgenError(f"{path} defines no dict named SAMPLES")
    return table


def case_of(backend: Backend, schema: Schema, sample: Sample) -> Case:
    """The recipe for a sample. An argument that it leaves out has its default."""
    names = [argument.name for argument in schema.arguments]
    given = sample.arguments
    keys: dict[str, Any] = (
        {name: name for name in given}
        if isinstance(given, Mapping)
        else dict(zip(names, range(len(given)), strict=False))
    )
    if len(keys) < len(given) or not keys.keys() <= set(names):
        raise OpgenError(f"{sample.origin} has arguments that {schema} does not")
    case: Case = {}
    for argument in schema.arguments:
        if argument.name in keys and sample.source is None:
            case[argument.name] = given[keys[argument.name]]
        elif argument.name in keys:
            key = keys[argument.name]
            case[argument.name] = recipe_of(backend, given[key], f"{sample.source}[{key!r}]")
        elif argument.default or argument.is_optional:
            case[argument.name] = default_of(argument)
        else:
            raise OpgenError(f"{sample.origin} lacks `{argument.name}`, which has no default")
    return case


def recipe_of(backend: Backend, value: Any, source: str) -> Value:
    """The recipe for a live value.

    A value that no recipe describes, such as a packed weight, is taken from `source`.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, complex, str):
        plain: Value = value
        return plain
    if isinstance(value, list | tuple):
        return tuple(recipe_of(backend, item, f"{source}[{i}]") for i, item in enumerate(value))
    if backend.is_tensor(value):
        return next(_as_spec(backend, value), Token(SOURCE, source))
    constant = backend.constant(value)
    return Token(*constant) if constant else Token(SOURCE, source)


def _as_spec(backend: Backend, tensor: Any) -> Iterator[TensorSpec]:
    shape, dtype, layout = backend.describe(tensor)
    if layout != "dense" or dtype not in backend.dtypes:
        return
    for part in backend.parts(tensor):
        strides = tuple(stride // part.view.itemsize for stride in part.view.strides)
        pattern = named(shape, strides)
        stored = place(shape, pattern).stored
        corner: Any = (*map(slice, stored), ...)
        values = backend.values(tensor)[corner]
        fill = Given.of(values) if values.size else "mixed"
        yield TensorSpec(shape, dtype, fill, pattern)
