"""Turn the live arguments of a watched call into a recipe."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from opgen.backends.base import Arguments, Backend, Keywords
from opgen.dtypes import is_inexact
from opgen.inputs.case import Case, Given, Place, TensorSpec, leaves, map_specs
from opgen.inputs.recording import MOST_ELEMENTS, is_recordable
from opgen.schema.model import Schema
from opgen.targets.samples import Sample, case_of

# Of a larger tensor of floats, the first values stand for all. Integers may be indices or offsets.
_MOST_FLOATS, _FIRST_FLOATS = 1 << 14, 1021


def by_name(schema: Schema, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
    return {a.name: value for a, value in zip(schema.arguments, args, strict=False)} | dict(kwargs)


def with_originals(values: dict[str, Any], originals: Mapping[Place, Any]) -> dict[str, Any]:
    """The arguments, with the tensors that a snapshot has kept in their places."""

    def restored(value: Any, place: Place) -> Any:
        if isinstance(value, list | tuple):
            return [restored(v, Place(place.name, (*place.path, i))) for i, v in enumerate(value)]
        return originals.get(place, value)

    return {name: restored(value, Place(name)) for name, value in values.items()}


def capture(backend: Backend, schema: Schema, values: dict[str, Any]) -> Case | None:
    """The call as a case, or None if it is too large or has a value that no recipe describes."""
    tensors = [leaf for _, leaf in leaves(list(values.values())) if backend.is_tensor(leaf)]
    if not all(
        _can_be_read(backend, tensor) for tensor in tensors if not isinstance(tensor, np.generic)
    ):
        return None
    if sum(prod(backend.describe(tensor)[0]) for tensor in tensors) > MOST_ELEMENTS:
        return None
    live = {name: _densified(backend, value) for name, value in values.items()}
    case = case_of(backend, schema, Sample(live, "", schema.full_name))
    for name, value in values.items():
        if layout := _sparse_layout(backend, value):
            spec = case[name]
            case[name] = spec._replace(layout=layout) if isinstance(spec, TensorSpec) else spec
    case = {name: map_specs(value, _compact) for name, value in case.items()}
    return case if is_recordable(case) else None


def _can_be_read(backend: Backend, tensor: Any) -> bool:
    """Sharded training frees a parameter's storage and leaves its shape. To read it would crash."""
    views = [part.view for part in backend.parts(tensor)]
    return bool(views) and all(0 in view.shape or view.extent()[1] <= view.size for view in views)


def _sparse_layout(backend: Backend, value: Any) -> str | None:
    layout = backend.describe(value)[2] if backend.is_tensor(value) else ""
    return layout if layout.startswith("sparse") and not value.dense_dim() else None


def _densified(backend: Backend, value: Any) -> Any:
    return value.to_dense() if _sparse_layout(backend, value) else value


def _compact(spec: TensorSpec) -> TensorSpec:
    if not isinstance(spec.fill, Given) or not is_inexact(spec.dtype):
        return spec
    values = np.frombuffer(spec.fill.raw, spec.fill.dtype)
    if len(values) > _MOST_FLOATS:
        values = values[:_FIRST_FLOATS]
    if spec.dtype not in ("float64", "complex128"):
        values = values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)
    return spec._replace(fill=Given.of(values))
