"""Follows the traced argument into an object that is being made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp.flow import library
from opgen.sources.cpp.flow.passing import CallSite, apply, as_struct, site_of
from opgen.sources.cpp.flow.values import FlowValue, numbered, record
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame


def initialized(
    frame: FlowFrame, type_: nodes.Type, arguments: list[Fragment], place: int
) -> FlowValue | None:
    """The value of a variable or a member that is given arguments in brackets."""
    if arguments and arguments[0].first == ".":
        return braced(frame, arguments, frame.class_named(type_.name))
    site = site_of(frame, arguments, place)
    if not any(site.values):
        return None
    if type_.is_pointer or type_.is_reference or type_.name == "auto" or "Accessor" in type_.name:
        return site.values[0]
    library.hand_over(frame, type_, site.values, place)
    if owner := frame.class_named(type_.name):
        return constructed(frame, owner, site)
    made = library.function(frame, nodes.Name(type_.name, (), None, place), site.values, place)
    return made or numbered(site.values, type_.name)


def constructed(frame: FlowFrame, owner: str, site: CallSite) -> FlowValue | None:
    """An object of one of the project's classes."""
    first, count = site.values[0] if site.values else None, len(site.values)
    if count == 1 and first and first.type == owner:
        return first
    if constructors := frame.lookup.methods(owner, owner, frame.routine.function, count):
        return apply(frame, constructors, site)
    return as_struct(frame, numbered(site.values), owner)


def braced(frame: FlowFrame, items: Sequence[Fragment], type_: str = "") -> FlowValue | None:
    """The value of a list in braces, whose items may be designated."""
    if items and items[0].first == ".":
        return record({name: frame.value(value) for name, value in map(designated, items)}, type_)
    return numbered([frame.value(item) for item in items], type_)


def designated(item: Fragment) -> tuple[str, Fragment]:
    """The name and the value of `.name = value` or `.name{value}`."""
    texts = item.tokens.texts
    name_at = item.start + 1
    return texts[name_at], item.after(name_at + 1 if texts[name_at + 1] == "=" else name_at)
