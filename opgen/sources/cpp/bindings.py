"""Links each op's name to the functions that are registered for it."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from opgen.sources.cpp import outside
from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.program import fits_template, shared_length
from opgen.sources.cpp.registrars import (
    ANY_LIBRARY_MACRO,
    RegistrarCall,
    calls,
    constant_named,
    registrars,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_parameters, parse_type, pointer_parameters
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment, is_name
from opgen.sources.op import Op

_OP_NAME = re.compile(r'"\s*(?:(\w+)::)?([\w$]+(?:\.\w+)?)\s*(?:\(|"$)')
# How many leading tokens of an argument are searched for a dispatch key, and for an op's name.
_KEY_TOKENS, _NAME_TOKENS = 12, 20
_DEVICES = frozenset({"CPU", "CUDA", "HIP", "XPU", "MPS", "PrivateUse1", "Meta"})
_KEY = re.compile(rf"k?({'|'.join(sorted(_DEVICES))}|Autocast\w*|Autograd\w*|Functionalize)")


@dataclass(frozen=True, eq=False)
class KernelBinding:
    """One `impl`, or a `def` with a function. An unknown namespace or dispatch key is empty."""

    namespace: str
    name: str
    key: str
    function: Fragment
    registrar: Routine

    @property
    def template(self) -> Fragment | None:
        """The template arguments that the function is given, as in `&act<false>`."""
        node: nodes.Expression = self.function
        while True:
            match expression(node):
                case nodes.Unary("&", operand) | nodes.Cast(_, operand):
                    node = operand
                case nodes.CallExpr(nodes.Name(name), [*_, last]) if (
                    name in outside.FUNCTION_WRAPPERS
                ):
                    node = last
                case nodes.Name(_, _, arguments):
                    return arguments
                case _:
                    return None


class Bindings:
    """Every registration of a function in the program, by the name of its op."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self._by_name: dict[str, list[KernelBinding]] = defaultdict(list)
        self.registrars = list(registrars(lookup))
        for registrar in self.registrars:
            for binding in filter(None, map(binding_of, calls(registrar))):
                self._by_name[binding.name].append(binding)
        self._templated = [name for name in self._by_name if "$" in name]

    def named(self, namespace: str, name: str) -> list[KernelBinding]:
        """The bindings of a name.

        A name from a Jinja template matches any text in place of its expressions.
        """
        found = self._by_name.get(name) or [
            binding
            for pattern in self._templated
            if fits_template(name, pattern)
            for binding in self._by_name[pattern]
        ]
        return [b for b in found if not (namespace and b.namespace) or b.namespace == namespace]

    def of(self, op: Op, rivals: list[Op]) -> list[KernelBinding]:
        """The bindings that belong to this declaration of an op.

        `rivals` declare the same name. Each is of another build, whose kernels lie nearest to it.
        """
        found = self.named(op.namespace, op.schema.full_name)
        return [b for b in found if all(_closeness(b, op) >= _closeness(b, r) for r in rivals)]

    def running(self, bindings: list[KernelBinding], device: str = "") -> list[Routine]:
        """The functions that run on real tensors: those of one device's key, or else of any."""
        return list(dict.fromkeys(kernel for kernel, _ in self.instances(bindings, device)))

    def instances(
        self, bindings: list[KernelBinding], device: str = ""
    ) -> list[tuple[Routine, KernelBinding]]:
        """Each function that runs, with each binding of it, which may give template arguments."""
        skipped = (_DEVICES - {device}) if device else {"Meta"}
        chosen = (b for b in bindings if b.key.removeprefix("Autograd") not in skipped)
        return [(kernel, binding) for binding in chosen for kernel in self.kernels(binding)]

    def dispatched(self, callee: nodes.MemberExpr, caller: Routine) -> list[KernelBinding]:
        """The bindings of the op that `op.call` runs, if `op` was given by `findSchemaOrThrow`."""
        handle = expression(callee.owner)
        if callee.name.name not in ("call", "redispatch") or not isinstance(handle, nodes.Name):
            return []
        values = [v for v in caller.reaching(handle) if "findSchemaOrThrow" in v.texts]
        strings = [text[1:-1] for value in values[:1] for text in value.texts if text[0] == '"']
        namespace, _, name = ".".join(filter(None, strings)).rpartition("::")
        return self.named(namespace, name)

    def kernels(self, binding: KernelBinding) -> list[Routine]:
        found = self.lookup.referents(binding.function, binding.registrar)
        if len(found) > 1 and (listed := _cast_to(binding.function)) is not None:
            types = [each.type.name for each in parse_parameters(listed)]
            found = [r for r in found if len(r.parameters) == len(types)] or found
            found = [r for r in found if [p.type.name for p in r.parameters] == types] or found
        # Each backend may define the function anew, and the suffix of its file tells which.
        is_cpu = binding.key == "CPU"
        return sorted(found, key=lambda r: (r.function.source.file.path.suffix == ".cu") == is_cpu)


def _cast_to(function: Fragment) -> Fragment | None:
    """The types of the parameters, if a cast chooses among the function's overloads."""
    match expression(function):
        case nodes.CallExpr(nodes.Name("overload_cast", _, types)):
            return types
    return pointer_parameters(function)


def _closeness(binding: KernelBinding, op: Op) -> tuple[int, int]:
    """How near a binding's file lies to the declaration's, as a sort key."""
    span, path = op.span(), binding.registrar.function.source.file.path
    theirs = span.file.path.parts if span else ()
    shared = shared_length(path.parts, theirs)
    return shared, shared - len(theirs)


def binding_of(call: RegistrarCall) -> KernelBinding | None:
    """The function that a call registers, if it has one and the op's name is known."""
    registrar, namespace, key = call.registrar, "", ""
    if not (call.function and (named := _op_name(call.name, registrar, not call.is_macro))):
        return None
    if ANY_LIBRARY_MACRO.fullmatch(registrar.name) and (given := registrar.parameter_list.split()):
        is_plain = len(given[0]) == 1 and not given[0].first.isupper()
        namespace = given[0].first if is_plain else ""
        key = parse_type(given[1]).name if len(given) == 3 else ""
    others = call.arguments.split()[1:]
    words = (text for other in others for text in other.texts[:_KEY_TOKENS] if is_name(text))
    keys = [found[1] for found in map(_KEY.fullmatch, words) if found]
    return KernelBinding(named[1] or namespace, named[2], (*keys, key)[0], call.function, registrar)


def _op_name(argument: Fragment, registrar: Routine, is_method: bool) -> re.Match[str] | None:
    """The op that a name or a schema is of. Only `def` and `impl` are worth a search of files."""
    texts, spelled = argument.texts[:_NAME_TOKENS], ""
    if not any(text[0] == '"' for text in texts) and (is_method or len(texts) == 1):
        names = filter(is_name, texts)
        values = (constant_named(name, registrar, may_be_global=is_method) for name in names)
        texts = next(filter(None, values), [])[:_NAME_TOKENS]
    for before, text in pairwise(["", *texts]):
        if text[0] == '"':
            spelled += text[1:-1].partition("(")[2] if before == "R" else text[1:-1]
    return _OP_NAME.match(f'"{spelled}"')
