"""Follows the traced argument through calls of aten, CUDA and the standard library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp.flow.passing import CallSite
from opgen.sources.cpp.flow.values import (
    DESCRIBED,
    EARLIER,
    ITEMS,
    FlowValue,
    ValueKind,
    accessor_rank,
    described,
    join,
    numbered,
    record,
    with_field,
)
from opgen.sources.cpp.outside import DESTINATION_FIELDS, NAMESPACES, TMA_STORES, is_a, written
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

Values = Sequence[FlowValue | None]


def function(frame: FlowFrame, callee: nodes.Name, values: Values, place: int) -> FlowValue | None:
    """Follow a call of a free function, and return its value."""
    _write_arguments(frame, callee, values, place)
    return _result(callee, values)


def _write_arguments(frame: FlowFrame, callee: nodes.Name, values: Values, place: int) -> None:
    """End the trace, if the function is known to write an argument that is being traced."""
    name = callee.name
    is_known = not NAMESPACES.isdisjoint(callee.scope[:1])
    if is_known or not callee.scope:  # Another library may mean something else by `copy`.
        frame.write(written("pointer_writers", name, values), place, ValueKind.POINTER)
        frame.write(written("element_writers", name, values), place, ValueKind.ELEMENT)
    qualified = "::".join([*callee.scope[-1:], name])
    if is_known:
        frame.write(written("pointer_writers", qualified, values), place, ValueKind.POINTER)
    descriptors = written("descriptor_writers", qualified, values)
    frame.write(map(described, descriptors), place, ValueKind.POINTER)
    if is_known or (not callee.scope and is_a("functions", "unqualified", name)):
        _write_tensors(frame, name, written("tensor_writers", name, values), place)


def _result(callee: nodes.Name, values: Values) -> FlowValue | None:
    name, first = callee.name, values[0] if values else None
    if is_a("functions", "tuple", name):
        is_copy = len(values) == 1 and first and first.kind is ValueKind.RECORD
        return first if is_copy else numbered(values)
    if memory := join(written("descriptors", name, values)):
        return record({DESCRIBED: memory})
    if name == "tma_partition":
        return numbered([values[-1], None]) if values else None
    if first is None:
        return None
    if is_a("functions", "exchanging", name):
        return first
    if name == "from_blob" and first.kind is ValueKind.POINTER:
        return first.becomes(ValueKind.VIEW)
    if name == "get" and callee.arguments:
        return first.item(callee.arguments.first if callee.arguments.first.isdigit() else "")
    if is_a("functions", "same", name) and not (first.is_tensor and is_a("methods", "view", name)):
        return first
    if first.is_tensor and is_a("functions", "pointer", name):
        return first.becomes(ValueKind.POINTER)
    if first.kind is ValueKind.POINTER and "Accessor" in name:
        return first.becomes(ValueKind.POINTER, accessor_rank(callee.arguments))
    return _of_tensor(first, callee) if first.is_tensor and callee.scope else None


def describe_store(frame: FlowFrame, name: str, site: CallSite) -> None:
    """Count memory as written where a TMA store is made for it, since those travel in tables."""
    if site.arguments and not TMA_STORES.isdisjoint(site.arguments[0].texts):
        frame.write(written("descriptors", name, site.values), site.place, ValueKind.POINTER)


def keep_address(frame: FlowFrame, name: str, site: CallSite) -> None:
    """Follow a function that fills a variable with a tensor's address, or with a descriptor."""
    match written("keepers", name, list(zip(site.arguments, site.values, strict=True))):
        case [
            (target, _),
            (_, FlowValue(ValueKind.TENSOR | ValueKind.VIEW | ValueKind.POINTER) as kept),
        ]:
            pointer = kept.becomes(ValueKind.POINTER).noting(
                site.place, f"`{name}` keeps its address"
            )
            held = pointer if kept.is_tensor else record({DESCRIBED: pointer})
            frame.store(target, record({ITEMS: held}))


def exchange(frame: FlowFrame, callee: nodes.Name, site: CallSite) -> None:
    """Follow a function that gives its first argument the value of its second."""
    if len(site.arguments) != 2 or not NAMESPACES.issuperset(callee.scope[:1]):
        return
    if is_a("functions", "swapping", callee.name):
        swap(frame, site.arguments, site.values)
    elif is_a("functions", "exchanging", callee.name):
        swap(frame, site.arguments[:1], site.values)


def swap(frame: FlowFrame, targets: Sequence[nodes.Expression], values: Values) -> None:
    """Give each target the other's value. A swap of elements is a write, and moves no variable."""
    if not any(value and value.kind is ValueKind.ELEMENT for value in values):
        for target, value in zip(targets, reversed(values), strict=False):
            frame.store(target, value)


def hand_over(frame: FlowFrame, type_: nodes.Type, values: Values, place: int) -> None:
    """Count a pointer as written where it becomes the destination in CUTLASS's arguments."""
    if not type_.scope and len(aliased := frame.routine.assigned(type_.name)) == 1:
        type_ = parse_type(aliased[0])
    struct = f"{type_.scope}::{type_.name}/{len(values)}"
    destinations = written("destinations", struct, values)
    for epilogue in filter(None, written("epilogues", struct, values)):
        items = epilogue.items()
        destinations += written("destinations", f"::EpilogueArguments/{len(items)}", items)
    for destination in filter(None, destinations):
        frame.write(destination.leaves(), place, ValueKind.POINTER)


def set_field(frame: FlowFrame, name: str, value: FlowValue | None, place: int) -> None:
    """Count a pointer as written where it is put in CUTLASS's field for the destination."""
    if value and name in DESTINATION_FIELDS:
        frame.write(value.leaves(), place, ValueKind.POINTER)


def write_as_method(frame: FlowFrame, name: str, values: Values, place: int) -> None:
    frame.write(written("method_writers", name, values), place, ValueKind.POINTER)


def method(
    frame: FlowFrame, callee: nodes.MemberExpr, this: FlowValue | None, values: Values, place: int
) -> FlowValue | None:
    """Follow a call of a method of a tensor, a container or an accessor, and return its value."""
    name = callee.name.name
    write_as_method(frame, name, values, place)
    if name.endswith("output"):
        _write_tensors(frame, name, written("tensor_writers", name, values), place)
    if this and this.is_tensor and not callee.is_arrow and is_a("methods", "replacing", name):
        frame.store(callee.owner, join(values))
        return None
    added = join(values) if is_a("methods", "append", name) else None
    if added and added.kind is not ValueKind.ELEMENT:
        added = join([this and this.get(ITEMS), added.noting(place, "it is put in a container")])
        frame.store(callee.owner, with_field(this, ITEMS, added))
        return None
    if this and isinstance(callee.owner, nodes.Name) and is_a("methods", "pushing", name):
        frame.store(callee.owner, this.with_items_as(EARLIER))
    elif this and this.get(EARLIER) and is_a("methods", "reordering", name):
        frame.store(callee.owner, this.with_items_as(ITEMS))
    if name == "value_or" or is_a("methods", "tile", name):
        return join([this, *values[:1]])
    if this is None:
        return None
    if this.is_tensor:
        if name.endswith("_") and not name.startswith("__"):
            _write_tensors(frame, name, [this], place)
            return this
        return _of_tensor(this, callee.name)
    if this.kind is ValueKind.RECORD:
        if name == "get_tma_tensor":
            return this.get(DESCRIBED)
        if name == "back" and this.get(EARLIER):
            return this.get(ITEMS)
        if is_a("methods", "item", name):
            return this.item() or this
        return this if is_a("methods", "whole", name) else None
    if is_a("methods", "atomic", name) and not any(values):
        frame.write([this], place, ValueKind.POINTER if callee.is_arrow else ValueKind.ELEMENT)
    return this.becomes(ValueKind.POINTER) if name in ("data", "get", "begin", "end") else None


def _write_tensors(frame: FlowFrame, name: str, targets: Values, place: int) -> None:
    if not is_a("methods", "harmless", name):
        kinds = (
            [ValueKind.TENSOR]
            if is_a("methods", "reshaping", name)
            else [ValueKind.TENSOR, ValueKind.VIEW]
        )
        frame.write(
            (leaf for target in targets if target for leaf in target.leaves()), place, *kinds
        )


def _of_tensor(tensor: FlowValue, method: nodes.Name) -> FlowValue | None:
    name = method.name
    if is_a("methods", "same", name):
        return tensor
    if is_a("methods", "pointer", name) and (name != "data" or method.arguments):
        return tensor.becomes(ValueKind.POINTER)
    if is_a("methods", "accessor", name):
        return tensor.becomes(ValueKind.POINTER, accessor_rank(method.arguments))
    if is_a("methods", "view", name):
        return tensor.becomes(ValueKind.VIEW)
    return (
        record({ITEMS: tensor.becomes(ValueKind.VIEW)}) if is_a("methods", "views", name) else None
    )
