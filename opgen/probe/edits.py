"""One change to a case, as data: it can be applied to any case, dropped, narrowed and named."""

from enum import StrEnum
from typing import Any, NamedTuple

from opgen.backends.base import Shape
from opgen.probe import layouts
from opgen.probe.case import Case, TensorSpec, Value, is_list, map_specs, specs_in, with_size

# Pairs of an old size and a new one.
Resizing = tuple[tuple[int, int], ...]


class Facet(StrEnum):
    VALUE = "value"  # the argument's whole value
    DTYPE = "dtype"
    FILL = "fill"
    LAYOUT = "layout"
    FORM = "form"
    RANK = "rank"  # of the named tensors that have the highest one
    SIZES = "sizes"  # by a Resizing
    BATCH = "batch"  # the first size
    AXIS = "axis"  # a pair of one dimension and its size
    LENGTH = "length"  # of a list


class Edit(NamedTuple):
    facet: Facet
    names: tuple[str, ...]
    value: Any

    def apply(self, case: Case) -> Case:
        if self.facet is Facet.RANK:
            ranks = [len(spec.shape) for name in self.names for spec in specs_in(case[name])]
            return case | {
                n: _with_rank(case[n], max(ranks, default=0), self.value) for n in self.names
            }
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
        # A poisoned tensor is a destination, whose shape is known only once it has been fitted.
        is_sized = spec.fill != "poison"
        if self.facet is Facet.LAYOUT and is_sized and not layouts.fits(self.value, spec.shape):
            return spec
        if self.facet is Facet.BATCH:
            return spec._replace(shape=with_size(spec.shape, 0, self.value))
        if self.facet is Facet.AXIS:
            return spec._replace(shape=with_size(spec.shape, *self.value))
        return spec._replace(**{self.facet.value: self.value})


class Variation(NamedTuple):
    """A case, as the valid one that it was derived from and the edits that lead to it."""

    base: Case
    edits: tuple[Edit, ...] = ()

    def case(self) -> Case:
        case = self.base
        for edit in self.edits:
            case = edit.apply(case)
        return case

    def edited(self, *edits: Edit) -> "Variation":
        return Variation(self.base, (*self.edits, *edits))


def _with_rank(value: Value, highest: int, rank: int) -> Value:
    def reshaped(spec: TensorSpec) -> TensorSpec:
        if len(spec.shape) != highest:
            return spec
        shape: Shape = (2,) * rank + spec.shape
        return spec._replace(shape=shape[len(shape) - rank :])

    return map_specs(value, reshaped)


def _with_sizes(value: Value, sizes: dict[int, int]) -> Value:
    if isinstance(value, TensorSpec):
        return value._replace(shape=tuple([sizes.get(size, size) for size in value.shape]))
    if is_list(value):
        return tuple([_with_sizes(item, sizes) for item in value])
    return sizes.get(value, value) if type(value) is int else value
