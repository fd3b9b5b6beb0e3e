"""What the uses of a parameter say about its type."""

from collections.abc import Sequence
from enum import IntEnum

from opgen.sources.hints.model import Aspect, Quantity, Term, quantities
from opgen.targets.launchers.symbols import Array, Symbol, parameter_of


class Certainty(IntEnum):
    FAINT = 0  # Its name may know better.
    NUMBER = 1  # It is a number, of one type or another.
    CLEAR = 2
    TENSOR = 3  # It has what only a tensor has.


class ParameterUsage:
    """`types` are spelled as in a schema. `optional` parameters are compared with None."""

    def __init__(self) -> None:
        self.types: dict[str, tuple[Certainty, str]] = {}
        self.optional: set[str] = set()
        self._needed: set[str] = set()

    def note(self, symbol: Symbol, type_: str, certainty: Certainty = Certainty.CLEAR) -> None:
        """Note that a parameter, or an item of one, is used as that type."""
        if isinstance(symbol, Quantity) and symbol.aspect in (Aspect.VALUE, Aspect.ELEMENT):
            type_ += "[]" if symbol.aspect is Aspect.ELEMENT else ""
            if symbol.argument not in self.types or self.types[symbol.argument][0] < certainty:
                self.types[symbol.argument] = certainty, type_

    def note_all(self, term: Symbol, type_: str, certainty: Certainty = Certainty.CLEAR) -> None:
        """Note the type of each parameter from which a number is worked out."""
        for item in term if isinstance(term, tuple) else quantities(term):
            if isinstance(item, Quantity):
                self.note(item, type_, certainty)
            else:
                self.note_all(item, type_, certainty)

    def as_array(self, symbol: Symbol, path: Sequence[Term] = (None,)) -> Array | None:
        """The symbol where it is used as a tensor, under the conditions of `path`."""
        if isinstance(symbol, Quantity) and symbol.aspect in (Aspect.VALUE, Aspect.ELEMENT):
            is_row = self.is_tensor(symbol.argument) and not parameter_of(symbol)
            if is_row:
                return None
            self.note(symbol, "Tensor", Certainty.TENSOR)
            symbol = Array.of(symbol.argument)
        if not isinstance(symbol, Array):
            return None
        if not path:
            self._needed.add(symbol.argument)
        return symbol

    def is_tensor(self, name: str) -> bool:
        return self.types.get(name) == (Certainty.TENSOR, "Tensor")

    def may_be_none(self, name: str) -> bool:
        return name in self.optional and name not in self._needed
