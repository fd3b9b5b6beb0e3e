"""A function or a lambda, parsed as far as is asked."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace
from functools import cache, cached_property

from opgen.schema.model import Schema
from opgen.sources.cpp.expansion import unexpanded
from opgen.sources.cpp.program import CppProgram
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_declaration, parse_parameters
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.nodes import VarDecl
from opgen.sources.cpp.syntax.outline import Function, closing
from opgen.sources.cpp.syntax.preprocessor import CppSource
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

_MAX_DEFINITIONS = 8
_MAX_USES = 64
_MAX_TYPE_TOKENS = 200
_MIN_MACRO_NAME = 9  # A shorter name in capitals may be that of a template's type.
_NAME_TOKENS = 6  # Enough for `&` and a qualified name after it.
_BOXED_TYPES = frozenset({"OperatorHandle", "Stack", "StableIValue"})
_COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_CHANGES = frozenset({"=", "++", "--", *(f"{sign}=" for sign in (*"+-*/%&|^", "<<", ">>"))})


class Routine:
    """A function or a lambda. `function` is its definition, or the one that it stands in."""

    def __init__(self, program: CppProgram, function: Function) -> None:
        self.program, self.function, self.name = program, function, function.name
        self.outer: Routine | None = None
        self.local = cache(self._local)
        self.assigned = cache(self._assigned)
        self.tests = cache(self._tests)

    @property
    def shown(self) -> str:
        """Its name in a message."""
        return self.name if self.outer else f"`{self.name}`"

    @property
    def is_kernel(self) -> bool:
        return not self.outer and self.function.is_kernel

    @classmethod
    def of_statement(cls, program: CppProgram, source: CppSource, start: int, end: int) -> Routine:
        """A statement that may stand outside any function, as the body of one with no name."""
        routine = cls(program, Function("", (), source, start, start, end))
        routine.parameters, routine.initializers = [], []
        routine.parameter_list = unexpanded(source, start, start).whole
        routine.body = program.tokens(source, start, end).whole
        routine.other_builds = []
        return routine

    def inner(self, node: nodes.Lambda, name: str) -> Routine:
        routine = Routine(self.program, self.function)
        routine.name, routine.outer = name, self
        routine.parameters, routine.body = node.parameters, node.body
        routine.initializers, routine.template_parameters = [], []
        routine.returns_reference, routine.return_type = False, node.result
        return routine

    @cached_property
    def parameters(self) -> list[VarDecl]:
        listed = parse_parameters(self.parameter_list)
        # A macro from outside, at the end, adds parameters that another macro fills in.
        is_added = listed and not listed[-1].name and len(listed[-1].type.name) >= _MIN_MACRO_NAME
        return listed[:-1] if is_added and listed[-1].type.name.isupper() else listed

    @cached_property
    def parameter_list(self) -> Fragment:
        return self._expanded(self.function.opening + 1, self._listed - 1)

    @cached_property
    def template_parameters(self) -> list[VarDecl]:
        tokens = self.head.tokens
        keywords = [
            at for at in self.head.outermost(is_type=True) if tokens.texts[at] == "template"
        ]
        for at in reversed(keywords):
            if end := tokens.template_end(at + 1, self.head.stop, is_type=True):
                listed = parse_parameters(Fragment(tokens, at + 2, end))
                return [replace(each, name=each.name or each.type.name) for each in listed]
        return []

    @cached_property
    def head(self) -> Fragment:
        """What stands before the parameters."""
        function = self.function
        return unexpanded(function.source, function.start, function.opening).whole

    @cached_property
    def _name_at(self) -> int | None:
        texts = self.head.tokens.texts
        named = [at for at in self.head.outermost(is_type=True) if texts[at] == self.name]
        return named[-1] if named and not self.outer else None

    @property
    def place(self) -> int:
        """That of its name, or else of its body."""
        return self.body.place if self._name_at is None else self.head.tokens.places[self._name_at]

    @cached_property
    def return_type(self) -> Fragment | None:
        """What stands before its name, or after its `->`."""
        between, at = self._rest.before(self.body.start), self._name_at
        if (arrow := between.find("->")) is not None:
            return between.after(arrow)
        while at and self.head.tokens.texts[at - 1] == "::":
            at = max(at - 2, 0)
        return self.head.before(at) if at else None

    @cached_property
    def returns_reference(self) -> bool:
        return "&" in self.head.texts[-_NAME_TOKENS:]

    @cached_property
    def body(self) -> Fragment:
        rest = self._rest
        openings = [at for at in rest.outermost() if rest.tokens.texts[at] == "{"]
        return rest.after(openings[-1] - 1 if openings else rest.stop)

    @cached_property
    def initializers(self) -> list[Fragment]:
        """A constructor's `member(value)` items."""
        between = self._rest.before(self.body.start)
        colon = between.find(":")
        return [] if colon is None else between.after(colon).split()

    @cached_property
    def _listed(self) -> int:
        function = self.function
        return closing(function.source.code, function.opening, "()", function.end)

    @cached_property
    def _rest(self) -> Fragment:
        return self._expanded(self._listed, self.function.end)

    def _expanded(self, start: int, end: int) -> Fragment:
        return self.program.tokens(self.function.source, start, end, self.function.build).whole

    @cached_property
    def other_builds(self) -> list[Routine]:
        """The function as it is with each further definition of the macros in its body."""
        count = 1 if self.outer or self.function.build else self.body.tokens.builds
        return [Routine(self.program, replace(self.function, build=n)) for n in range(1, count)]

    @cached_property
    def is_variadic(self) -> bool:
        return any(parameter.is_pack for parameter in self.parameters)

    @cached_property
    def _required(self) -> int:
        return sum(not (p.value or p.is_pack) for p in self.parameters)

    def takes(self, count: int) -> bool:
        return self._required <= count and (count <= len(self.parameters) or self.is_variadic)

    @cached_property
    def op_parameters(self) -> list[VarDecl]:
        """The parameters that a schema describes, without a leading `DispatchKeySet`."""
        has_keys = bool(self.parameters) and self.parameters[0].type.name == "DispatchKeySet"
        return self.parameters[1:] if has_keys else self.parameters

    @property
    def is_templated(self) -> bool:
        """Whether it is in a Jinja template, which may add parameters or leave some out."""
        return "$" in self.name or any("$" in text for text in self.parameter_list.texts)

    @property
    def has_plain_parameters(self) -> bool:
        """Whether it is no boxed kernel, and no pack or outside macro decides its parameters."""
        listed = [] if self.outer else self.parameter_list.split(is_type=True)
        has_macro = any(item.first.isupper() and item.last in (item.first, ")") for item in listed)
        is_boxed = any(each.type.name in _BOXED_TYPES for each in self.parameters)
        return not (self.is_variadic or self.is_templated or has_macro or is_boxed)

    def positions(self, schema: Schema) -> dict[str, int]:
        """Which parameter receives each argument. It is empty if the schema does not fit."""
        names = [argument.name for argument in schema.arguments]
        if self.is_templated:
            return {p.name: at for at, p in enumerate(self.parameters) if p.name in names}
        if len(self.op_parameters) != len(names):
            return {}
        return {name: at for at, name in enumerate(names, len(self.parameters) - len(names))}

    @cached_property
    def lent(self) -> set[str]:
        """The variables whose address is given to a call."""
        texts, uses = self.body.tokens.texts, self.body.tokens.occurrences.get("&", ())
        return {texts[at + 1] for at in uses if texts[at - 1] in ("(", ",")}

    def _tests(self, name: str) -> bool:
        """Whether the body asks if the pointer of this name is null."""
        texts = self.body.tokens.texts
        return any(
            texts[at + 1] in ("?", "==", "!=", "&&", "||")
            or texts[at - 1] in ("!", "==", "!=", "&&", "||")
            or texts[at - 2 : at + 2] == ["if", "(", name, ")"]
            for at in self.body.tokens.occurrences.get(name, ())
        )

    def compares(self, name: str, within: Fragment | None = None) -> bool:
        """Whether the body branches on the integer alone, or on how it stands to a literal."""
        texts = self.body.tokens.texts
        return any(
            (texts[at + 1] in _COMPARISONS and texts[at + 2].isdigit())
            or (texts[at - 2] in ("if", "constexpr", "switch") and texts[at + 1] == ")")
            for at in self._uses(name, within)
        )

    def changes(self, name: str, within: Fragment | None = None) -> bool:
        """Whether the body may give the variable another value, or has a second of its name."""
        texts = self.body.tokens.texts
        return any(
            texts[at + 1] in _CHANGES or texts[at - 1] in ("++", "--", "&", "int", "bool", "auto")
            for at in self._uses(name, within)
            if texts[at - 1] not in (".", "->")
        )

    def _uses(self, name: str, within: Fragment | None) -> list[int]:
        uses = self.body.tokens.occurrences.get(name, [])
        if within is None:
            return uses
        return uses[bisect_left(uses, within.start) : bisect_left(uses, within.stop)]

    @cached_property
    def specialization(self) -> list[Fragment]:
        """The template arguments after its name, as in `template <> void f<true>(...)`."""
        head = self.head
        if self.outer or head.last != ">" or self.name not in head.tokens.occurrences:
            return []
        return Fragment(
            head.tokens, head.tokens.occurrences[self.name][-1] + 2, head.stop - 1
        ).split()

    def calls(self, name: str) -> bool:
        return name in self.body.tokens.called

    @cached_property
    def _by_name(self) -> dict[str, VarDecl]:
        return {parameter.name: parameter for parameter in self.parameters}

    def _local(self, name: str) -> VarDecl | None:
        """The parameter with this name, or else the first local."""
        if name in self._by_name:
            return self._by_name[name]
        if self.outer:
            return self.outer.local(name)
        tokens = self.body.tokens
        for at in tokens.occurrences.get(name, [])[:_MAX_DEFINITIONS]:
            if is_name(before := tokens.texts[at - 1]) or before in (">", "*", "&", "&&"):
                start = _type_start(tokens.texts, at)
                declared = parse_declaration(Fragment(tokens, start, tokens.statement_end(at)))
                first = declared.variables[0] if declared and declared.variables else None
                if first and first.name == name and tokens.texts[start] not in ("extern", "using"):
                    return first
        return None

    def _assigned(self, name: str) -> list[Fragment]:
        """The first few things that `name = ...` gives it, in a declaration or after."""
        tokens = self.body.tokens
        uses = [
            at
            for at in tokens.occurrences.get(name, ())
            if tokens.texts[at + 1] == "=" and tokens.texts[at - 1] not in (".", "->")
        ]
        return [
            Fragment(tokens, at + 2, tokens.statement_end(at)) for at in uses[:_MAX_DEFINITIONS]
        ]

    def reaching(self, use: nodes.Name) -> list[Fragment]:
        """What a local was last given before this use, back to its declaration."""
        tokens, values = self.body.tokens, []
        earlier = tokens.occurrences.get(use.name, [])
        stop = bisect_left(earlier, use.index)
        for at in reversed(earlier[max(0, stop - _MAX_USES) : stop]):
            before = tokens.texts[at - 1]
            if tokens.texts[at + 1] == "=" and before not in (".", "->"):
                values.append(Fragment(tokens, at + 2, tokens.statement_end(at)))
                if before in ("&", "*", ">") or (is_name(before) and before != "else"):
                    break
        return values

    def type_of(self, node: nodes.Expression) -> str:
        """The name of the type that a variable or a temporary has, if that is plain."""
        node, name = expression(node), ""
        if isinstance(node, nodes.Name) and (variable := self.local(node.name)):
            name = variable.type.name
            node = expression(variable.value) if name == "auto" and variable.value else node
        if isinstance(node, nodes.CallExpr) and isinstance(node.callee, nodes.Name):
            name = node.callee.name
        return name


def _type_start(texts: list[str], name: int) -> int:
    """Where the type before a declared name begins. It may have brackets within `<>`."""
    start, depth = name, 0
    while start > max(0, name - _MAX_TYPE_TOKENS):
        text = texts[start - 1]
        depth += (text == ">") - (text == "<")
        if text in (";", "{", "}") or (text in ("(", ")") and depth <= 0):
            break
        start -= 1
    return start
