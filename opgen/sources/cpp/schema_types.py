"""The types of a C++ function's parameters and results, in a schema's terms."""

from collections.abc import Mapping
from dataclasses import dataclass

from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.tokens import Fragment

_MAX_NESTING = 4

Results = tuple[str | None, ...]


@dataclass(frozen=True)
class Types:
    """Spells types by a table, in which `T` stands for a template's argument.

    With a `routine`, the aliases that its file sees are followed. None is a type that is not known.
    """

    table: Mapping[str, str]
    routine: Routine | None = None

    def spelled(self, type_: nodes.Type, depth: int = 0) -> str | None:
        if type_.is_pointer or depth > _MAX_NESTING:
            return None
        if not (spelling := self.table.get(type_.name)):
            aliased = self._aliased(type_)
            return aliased and self.spelled(aliased, depth + 1)
        if not spelling.startswith(("T?", "T[")):
            return spelling
        items = type_.arguments.split(is_type=True) if type_.arguments else []
        inner = self.spelled(parse_type(items[0]), depth + 1) if items else None
        return inner and inner + spelling.removeprefix("T")

    def results(self, written: Fragment) -> Results | None:
        """The results that a return type stands for, or None if their number is not known."""
        type_ = parse_type(written)
        if type_.name not in self.table:
            type_ = self._aliased(type_) or type_
        if type_.name == "void" and not type_.is_pointer:
            return ()
        if type_.name == "tuple" and type_.arguments and "..." not in type_.arguments.texts:
            items = type_.arguments.split(is_type=True)
            return tuple(self.spelled(parse_type(item)) for item in items)
        return (spelled,) if (spelled := self.spelled(type_)) else None

    def _aliased(self, type_: nodes.Type) -> nodes.Type | None:
        if not self.routine:
            return None
        written = self.routine.program.type_alias(type_.name, self.routine.function.source.home)
        return parse_type(written) if written else None
