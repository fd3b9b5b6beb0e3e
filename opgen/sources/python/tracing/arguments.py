"""The arguments of a call, and the parameters that they go to."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opgen.sources.python.syntax import Function, parameters, positional_count
from opgen.sources.python.tracing.expressions import Evaluate
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Holder


class Passed(NamedTuple):
    """An argument of a call."""

    node: ast.expr
    fact: Fact


@dataclass
class CallArguments:
    """The arguments of a call.

    `is_complete` is false if some are unpacked from the unknown, so that no default can be assumed.
    `rest` is a list of inputs that is unpacked after the positional arguments.
    """

    node: ast.Call
    positional: list[Passed] = field(default_factory=list)
    keywords: dict[str, Passed] = field(default_factory=dict)
    is_complete: bool = True
    rest: Passed | None = None

    @classmethod
    def of(cls, node: ast.Call, evaluate: Evaluate) -> "CallArguments":
        call = cls(node)
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                call.positional.append(Passed(argument, evaluate(argument)))
            elif (fact := evaluate(argument.value)).items is not None:
                call.positional += (Passed(argument, item) for item in fact.items)
            else:
                call.is_complete = False
                call.rest = Passed(argument, fact) if fact.holds(Holder.LIST) else None
                break
        for keyword in node.keywords:
            fact = evaluate(keyword.value)
            if keyword.arg:
                call.keywords[keyword.arg] = Passed(keyword.value, fact)
            elif fact.fields is not None:
                call.keywords |= {name: Passed(keyword.value, each) for name, each in fact.fields}
            else:
                call.is_complete = False
        return call

    @property
    def matters(self) -> bool:
        every = (*self.positional, *self.keywords.values())
        return self.rest is not None or any(given.fact.matters for given in every)

    def get(self, position: int | None, name: str) -> Passed | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(name)

    def after(self, leading: Sequence[Fact]) -> "CallArguments":
        """The same call with these arguments first, as `self` is for a method."""
        givens = [Passed(self.node.func, fact) for fact in leading]
        return replace(self, positional=givens + self.positional)

    def as_partial(self) -> Fact:
        """What `partial` makes of these arguments. A positional one is named by its position."""
        function, *leading = self.positional
        fields = {str(at): given.fact for at, given in enumerate(leading)}
        fields |= {name: given.fact for name, given in self.keywords.items()}
        fields = dict(function.fact.fields or ()) | fields
        return replace(Fact.of_fields(fields), references=function.fact.references)

    def through(self, partial: Fact) -> "CallArguments":
        """The call that a `partial` makes when it is called so."""
        fields = partial.fields or ()
        call = self.after([fact for name, fact in fields if name.isdigit()])
        keywords = {name: Passed(self.node.func, f) for name, f in fields if not name.isdigit()}
        return replace(call, keywords=keywords | self.keywords)

    def bound_to(self, function: Function) -> Iterator[tuple[str, Passed]]:
        """Each parameter with its argument, or with its default if that is a constant."""
        count, named = positional_count(function), parameters(function)
        for index, (parameter, default) in enumerate(named):
            given = self.get(index if index < count else None, parameter.arg)
            if not given and self.rest and index < count and not default:
                given = Passed(self.rest.node, self.rest.fact.element())
            if not given and self.is_complete and isinstance(default, ast.Constant):
                given = Passed(default, Fact.of(default.value))
            yield parameter.arg, given or Passed(self.node.func, UNKNOWN)
        if vararg := function.args.vararg:
            yield vararg.arg, self._beyond(count)
        if kwarg := function.args.kwarg:
            names = {parameter.arg for parameter, _ in named}
            others = {name: g.fact for name, g in self.keywords.items() if name not in names}
            is_known = self.is_complete or others
            yield kwarg.arg, Passed(self.node.func, Fact.of_fields(others) if is_known else UNKNOWN)

    def fits(self, function: Function) -> bool:
        """Whether the function takes these arguments, each by a parameter of its own."""
        count, named = positional_count(function), parameters(function)
        free = named[len(self.positional) :]
        needed = {parameter.arg for parameter, default in free if not default}
        is_enough = not self.is_complete or needed <= self.keywords.keys()
        is_taken = self.keywords.keys() <= {parameter.arg for parameter, _ in free}
        return len(self.positional) <= count and is_enough and is_taken

    def _beyond(self, count: int) -> Passed:
        extra = self.positional[count:]
        if self.rest and not extra:
            return self.rest
        is_known = self.is_complete or extra
        fact = Fact.of_items(given.fact for given in extra) if is_known else UNKNOWN
        return Passed(self.node, fact)
