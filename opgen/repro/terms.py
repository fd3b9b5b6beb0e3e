"""Terms: calls of plain functions, as data.

A check states a fault as a term, its claim. The engine evaluates the term, and a reproducer is the
same term printed, with the source of each function that it names. So the two cannot drift apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from keyword import iskeyword
from typing import Any

from opgen.inputs.case import Case, Place
from opgen.repro.helpers.common import called, raises_alone
from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee

# One of the classes below, a function that scripts carry, a literal, or a list or dict of terms.
Term = Any


@dataclass(frozen=True)
class OpForm:
    """The op, or a function that goes with it. It takes the op's arguments by name."""

    name: str
    index: int = 0

    def resolve(self, op: LoadedOp) -> tuple[Callee, Schema | None]:
        """What it calls. A derivative's formula has no schema, and is called as it is."""
        if self.name == "formula":
            return op.formulas[self.index][1], None
        if self == TWIN and op.twin:
            return op.twin.callee, op.twin.schema
        callee = {OP: op.callee, REFERENCE: op.reference, SHAPE_FUNCTION: op.shape_function}[self]
        assert callee
        return callee, op.schema


OP, TWIN = OpForm("op"), OpForm("functional")
REFERENCE, SHAPE_FUNCTION = OpForm("reference"), OpForm("shape_function")


@dataclass(frozen=True)
class Inputs:
    """A function that makes the values of a case anew, in a dict with these `keys`.

    Those `zeroed` have zeros in their guard bands. With `on_host`, a CuPy op gets NumPy arrays.
    """

    case: Case
    keys: tuple[str, ...]
    name: str
    zeroed: tuple[str, ...] = ()
    on_host: bool = False


def arguments(
    case: Case, name: str = "arguments", zeroed: tuple[str, ...] = (), on_host: bool = False
) -> Inputs:
    return Inputs(case, tuple(map(parameter, case)), name, zeroed, on_host)


@dataclass(frozen=True)
class Helper:
    """A function that each array library has its own version of, in `opgen.repro.helpers`."""

    name: str


ELEMENTS, CONTENTS, SEED = Helper("elements"), Helper("contents"), Helper("seed")


class Apply:
    """`function(*terms, **keywords)`. In a script, one with a `name` gets a line of its own."""

    def __init__(self, function: Term, /, *terms: Term, **keywords: Term) -> None:
        self.function, self.terms, self.keywords = function, terms, keywords
        self.name = ""

    def with_options(self, **keywords: Term) -> Apply:
        return Apply(self.function, *self.terms, **self.keywords | keywords)

    def named(self, name: str) -> Apply:
        self.name = name
        return self


def plain_call(case: Case, via: Term = OP) -> Apply:
    return Apply(called, via, arguments(case))


@dataclass(frozen=True)
class Deferred:
    """`lambda: term`."""

    term: Term


def refusal(case: Case, via: Term, control: Term = OP) -> Apply:
    """The claim that a call raises through `via`, and returns through `control`."""
    return Apply(raises_alone, *(Deferred(plain_call(case, each)) for each in (via, control)))


def parameter(name: str) -> str:
    """The name of an argument in Python, apart from any keyword and from the result."""
    return f"{name}_" if iskeyword(name) or name == "result" else name


def label_of(place: Place) -> str:
    """The key of a tensor in what `tensors_in` returns."""
    return str(place._replace(name=parameter(place.name)))


def place_of(label: str) -> Place:
    root, *indices = label.replace("]", "").split("[")
    path = tuple(map(int, indices))
    if root == "result":
        return Place("", path)
    return Place(root[:-1] if parameter(root[:-1]) == root else root, path)


def definition(form: OpForm, op: LoadedOp, function: str) -> str:
    """The source of a form, which passes its arguments on to the expression `function`."""
    _, schema = form.resolve(op)
    assert schema
    own = {argument.name for argument in op.schema.arguments}
    passed = []
    for argument in schema.arguments:
        name = argument.name
        # A functional form may have tensor options that the op has not.
        value = parameter(name) if name in own else "None"
        if not argument.keyword_only:
            passed.append(value)
        else:
            passed.append(f"**{{{name!r}: {value}}}" if iskeyword(name) else f"{name}={value}")
    parameters = (parameter(argument.name) for argument in op.schema.arguments)
    return f"def {form.name}({', '.join(parameters)}):\n    return {function}({', '.join(passed)})"
