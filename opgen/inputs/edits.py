"""An edit: one change to a case, as data that can be applied to any case of the same op."""

from enum import StrEnum
from typing import Any, NamedTuple

from opgen.inputs.case import (
    Case,
    Segments,
    TensorSpec,
    Value,
    is_list,
    map_specs,
    specs_in,
    with_rank,
    with_size,
)
from opgen.inputs.strides import fits

# Pairs of an old size and a new one. Equal sizes change together, as one symbol would.
Resizing = tuple[tuple[int, int], ...]


class Facet(StrEnum):
    VALUE = "value"  # the argument's whole value
    DTYPE = "dtype"
    FILL = "fill"
    STRIDES = "strides"
    LAYOUT = "layout"
    RANK = "rank"  # of the named tensors that have the highest one
    SIZES = "sizes"  # by a Resizing
    AXIS = "axis"  # a pair of one dimension and its size
    LENGTH = "length"  # of a list


class Edit(NamedTuple):
    facet: Facet
    names: tuple[str, ...]
    value: Any

    @property
    def family(self) -> tuple[Facet, tuple[str, ...]]:
        """Edits of one family exclude one another."""
        return self.facet, self.names

    def apply(self, case: Case) -> Case:
        if self.facet is Facet.RANK:
            ranks = [len(spec.shape) for name in self.names for spec in specs_in(case[name])]
            highest = max(ranks, default=0)
            return case | {n: _with_rank(case[n], highest, self.value) for n in self.names}
        return case | {name: self._changed(case[name]) for name in self.names}

    def parts(self) -> list["Edit"]:
        """The same change, to each of its arguments alone."""
        return [self._replace(names=(name,)) for name in self.names]

    def _changed(self, value: Value) -> Value:
        if self.facet is Facet.VALUE:
            replacement: Value = self.value
            return replacement
        if self.facet is Facet.SIZES:
            return _with_sizes(value, dict(self.value))
        if self.facet is Facet.LENGTH:
            return (value * self.value)[: self.value] if is_list(value) else value
        return map_specs(value, self._changed_tensor)

    def _changed_tensor(self, spec: TensorSpec) -> TensorSpec:
        shape, dtype, fill, strides, layout = spec
        if self.facet is Facet.AXIS:
            shape = with_size(shape, *self.value)
        elif self.facet is Facet.DTYPE:
            dtype = self.value
        elif self.facet is Facet.FILL:
            fill = self.value
        elif self.facet is Facet.LAYOUT:
            layout = self.value
        # A poisoned tensor is a destination, whose shape is known only once it has been fitted.
        elif fill == "poison" or fits(self.value, shape):
            strides = self.value
        return TensorSpec(shape, dtype, fill, strides, layout)


def applied(case: Case, *edits: Edit) -> Case:
    for edit in edits:
        case = edit.apply(case)
    return case


def _with_rank(value: Value, highest: int, rank: int) -> Value:
    def reshaped(spec: TensorSpec) -> TensorSpec:
        is_highest = len(spec.shape) == highest
        return spec._replace(shape=with_rank(spec.shape, rank)) if is_highest else spec

    return map_specs(value, reshaped)


def _with_sizes(value: Value, sizes: dict[int, int]) -> Value:
    if isinstance(value, TensorSpec):
        shape, fill = tuple([sizes.get(size, size) for size in value.shape]), value.fill
        if isinstance(fill, Segments):
            fill = fill._replace(total=sizes.get(fill.total, fill.total))
            if fill.kind == "offsets":  # They are one more than the runs that other tensors count.
                shape = tuple([sizes.get(size - 1, size - 1) + 1 for size in value.shape])
        return TensorSpec(shape, value.dtype, fill, value.strides, value.layout)
    if is_list(value):
        return tuple([_with_sizes(item, sizes) for item in value])
    return sizes.get(value, value) if type(value) is int else value
