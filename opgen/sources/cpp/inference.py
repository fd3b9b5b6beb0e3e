"""The schema that a C++ function's signature implies, as torch or pybind11 infers it."""

from collections.abc import Sequence
from dataclasses import replace

from opgen.schema.lexer import is_name
from opgen.schema.model import Argument, Default, Named, Schema, Type
from opgen.schema.parser import parse_schema
from opgen.sources.cpp import outside
from opgen.sources.cpp.exports import Export
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.schema_types import Results, Types
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment

UNKNOWN = Named("Any")
_NOTHING = frozenset({"none", "nullopt", "nullptr"})


def inferred_schema(name: str, kernel: Routine, lookup: Lookup) -> Schema | None:
    """The schema of `m.def(name, &kernel)`, with the parameters' own names in place of `_0`.

    A type that is not known is `UNKNOWN`, and so many results as are not known are `...`.
    """
    if not kernel.has_plain_parameters:
        return None
    types = Types(outside.INFERRED_TYPES, kernel)
    arguments = [
        Argument(each.name if is_name(each.name) else f"_{at}", _type(types.spelled(each.type)))
        for at, each in enumerate(kernel.op_parameters)
    ]
    results = _results(kernel, types, lookup)
    namespace, _, full_name = name.rpartition("::")
    base, _, overload = full_name.partition(".")
    returns = tuple(Argument("", _type(each)) for each in results or ())
    return Schema(base, overload, tuple(arguments), returns, namespace, varreturns=results is None)


def is_exact(schema: Schema) -> bool:
    """Whether an inferred schema has no gap."""
    items = (*schema.arguments, *schema.returns)
    return not schema.varreturns and all(item.type != UNKNOWN for item in items)


def exported_schema(export: Export, overloads: Sequence[Routine]) -> Schema:
    """The arguments that Python gives to a function. They are `...` if it was not found."""
    name, keywords = export.binding.name, export.keywords
    fitting = [each for each in overloads if len(each.parameters) == len(keywords)] or overloads
    if not fitting:
        return Schema(name, varargs=True, varreturns=True)
    parameters, types = fitting[0].parameters, Types(outside.PYTHON_TYPES, fitting[0])
    arguments = [
        Argument(each.name or f"arg{at}", _type(types.spelled(each.type)))
        for at, each in enumerate(parameters)
    ]
    # The object that a lambda takes first, when it is bound as a method, has no keyword.
    start = len(arguments) - len(keywords)
    for at, (keyword, value) in enumerate(keywords if start >= 0 else (), start):
        default = _default(value) if value else None
        arguments[at] = replace(arguments[at], name=keyword, default=default)
    return Schema(name, arguments=tuple(arguments), varreturns=True)


def _type(spelled: str | None) -> Type:
    return parse_schema(f"f({spelled} x) -> ()").arguments[0].type if spelled else UNKNOWN


def _default(value: Fragment) -> Default | None:
    text = "".join(value.texts)
    if text in ("true", "false"):
        return Default(text.title(), text == "true")
    if text.removeprefix("-").isdecimal() and len(text) < 20:
        return Default(text, int(text))
    return None if _NOTHING.isdisjoint(value.texts[:3]) else Default("None", None)


def _results(kernel: Routine, types: Types, lookup: Lookup) -> Results | None:
    if kernel.return_type:
        return types.results(kernel.return_type)
    if not kernel.outer:
        return None
    # A lambda returns what its `return` does, which is known if that is a plain call.
    tokens, body = kernel.body.tokens, kernel.body
    returns = [at for at in range(body.start, body.stop) if tokens.texts[at] == "return"]
    if all(tokens.texts[at + 1] == ";" for at in returns):
        return ()
    match expression(Fragment(tokens, returns[-1] + 1, tokens.statement_end(returns[-1]))):
        case nodes.CallExpr(nodes.Name(name, scope), arguments):
            for callee in lookup.functions(name, scope, kernel.function, len(arguments))[:1]:
                return _results(callee, replace(types, routine=callee), lookup)
        case nodes.Name(name, ()):
            found = (types.spelled(each.type) for each in kernel.parameters if each.name == name)
            return tuple(found) or None
    return None
