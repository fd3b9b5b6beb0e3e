"""Spell the values of a case as Python source."""

from math import isfinite, prod

import numpy as np

from opgen.backends.dialects import Dialect
from opgen.inputs import fills
from opgen.inputs.case import SOURCE, Case, TensorSpec, Token, Value, is_list, map_specs
from opgen.inputs.strides import UNGUARDED, place

_LONGEST_NESTED = 128


def source_of(
    value: Value,
    name: str,
    seed: int,
    dialect: Dialect,
    zeroed: bool = False,
    path: tuple[int, ...] = (),
) -> str:
    """An expression for what `Builder` makes of the argument `name`."""
    if isinstance(value, TensorSpec):
        tensor = _tensor(value, fills.fill_seed(seed, name, path), dialect, zeroed)
        return dialect.layouts.get(value.layout, "{}").format(tensor)
    if isinstance(value, Token):
        is_source = value.kind == SOURCE
        return value.name if is_source else dialect.constants[value.kind].format(value.name)
    if is_list(value):
        items = (source_of(v, name, seed, dialect, zeroed, (*path, i)) for i, v in enumerate(value))
        return f"[{', '.join(items)}]"
    return literal(value)


def sample_source(case: Case, seed: int, dialect: Dialect) -> str:
    """The case as a call in a `SAMPLES` file, with contiguous tensors."""
    plain = {n: map_specs(v, lambda spec: spec._replace(strides="plain")) for n, v in case.items()}
    lines = (f'    "{name}": {source_of(v, name, seed, dialect)},\n' for name, v in plain.items())
    return f"{{\n{''.join(lines)}}}"


def _tensor(spec: TensorSpec, seed: int, dialect: Dialect, zeroed: bool) -> str:
    stored, strides, offset, size = place(spec.shape, spec.strides)
    period, count = fills.period(spec.fill, stored, spec.dtype, seed), prod(stored)
    if 0 < count <= _LONGEST_NESTED:
        values, reshape = literal(np.resize(period, stored).tolist()), ""
    else:
        values, reshape = literal(period[:count].tolist()), f".reshape({list(stored)})"
        if count > len(period):
            values = f"({values} * {count // len(period) + 1})[:{count}]"
    source = dialect.tensor.format(values=values, dtype=spec.dtype) + reshape
    if spec.strides not in UNGUARDED:
        guard = ", guard=0" if zeroed else ""
        source = f"strided({source}, {list(strides)}, {offset}, {size}{guard})"
    if stored != spec.shape:
        source = dialect.expand.format(tensor=source, shape=list(spec.shape))
    return source


def literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    return f'float("{value}")' if isinstance(value, float) and not isfinite(value) else repr(value)
