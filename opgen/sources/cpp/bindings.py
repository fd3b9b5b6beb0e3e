"""Links each op's name to the functions that are registered for it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opgen.sources.cpp.lookup import Lookup
from opgen.sources.cpp.program import fits_template, shared_length
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import parse_type
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment, is_name
from opgen.sources.op import Op

_LIBRARY = re.compile(r"\w*TORCH_LIBRARY\w*")
_OP_NAME = re.compile(r'"\s*(?:(\w+)::)?([\w$]+(?:\.\w+)?)\s*(?:\(|"$)')
# How many leading tokens of an argument are searched for a dispatch key, and for an op's name.
_KEY_TOKENS, _NAME_TOKENS = 12, 20
_DEVICES = frozenset({"CPU", "CUDA", "HIP", "XPU", "MPS", "PrivateUse1", "Meta"})
_KEY = re.compile(rf"k?({'|'.join(sorted(_DEVICES))}|Autocast\w*|Autograd\w*|Functionalize)")


@dataclass(frozen=True, eq=False)
class Binding:
    """One `impl`, or a `def` with a function. An unknown namespace or dispatch key is empty."""

    namespace: str
    name: str
    key: str
    function: Fragment
    registrar: Routine


class Bindings:
    """Every registration of a function in the program, by the name of its op."""

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self._by_name: dict[str, list[Binding]] = defaultdict(list)
        for functions in lookup.program.functions.values():
            for function in functions:
                code = function.source.code
                if _LIBRARY.fullmatch(function.name) or (
                    code.find("Library", function.opening, function.end) >= 0
                ):
                    for binding in _bindings(lookup.routine(function)):
                        self._by_name[binding.name].append(binding)
        self._templated = [name for name in self._by_name if "$" in name]

    def named(self, namespace: str, name: str) -> list[Binding]:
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

    def of(self, op: Op, rivals: list[Op]) -> list[Binding]:
        """The bindings that belong to this declaration of an op.

        `rivals` declare the same name. Each is of another build, whose kernels lie nearest to it.
        """
        found = self.named(op.namespace, op.schema.full_name)
        return [b for b in found if all(_closeness(b, op) >= _closeness(b, r) for r in rivals)]

    def running(self, bindings: list[Binding], device: str = "") -> list[Routine]:
        """The functions that run on real tensors: those of one device's key, or else of any."""
        skipped = (_DEVICES - {device}) if device else {"Meta"}
        chosen = (b for b in bindings if b.key.removeprefix("Autograd") not in skipped)
        return list(dict.fromkeys(kernel for b in chosen for kernel in self.kernels(b)))

    def dispatched(self, callee: nodes.Member, caller: Routine, device: str = "") -> list[Routine]:
        """The kernels that `op.call` runs, if `op` was given by `findSchemaOrThrow`."""
        handle = expression(callee.owner)
        if callee.name.name not in ("call", "redispatch") or not isinstance(handle, nodes.Name):
            return []
        values = [v for v in caller.reaching(handle) if "findSchemaOrThrow" in v.texts]
        strings = [text[1:-1] for value in values[:1] for text in value.texts if text[0] == '"']
        namespace, _, name = ".".join(filter(None, strings)).rpartition("::")
        return self.running(self.named(namespace, name), device)

    def kernels(self, binding: Binding) -> list[Routine]:
        found = self.lookup.referents(binding.function, binding.registrar)
        # Each backend may define the function anew, and the suffix of its file tells which.
        is_cpu = binding.key == "CPU"
        return sorted(found, key=lambda r: (r.function.source.file.path.suffix == ".cu") == is_cpu)


def _closeness(binding: Binding, op: Op) -> tuple[int, int]:
    """How near a binding's file lies to the declaration's, as a sort key."""
    span, path = op.span(), binding.registrar.function.source.file.path
    theirs = span.file.path.parts if span else ()
    shared = shared_length(path.parts, theirs)
    return shared, shared - len(theirs)


def _bindings(registrar: Routine) -> Iterator[Binding]:
    """The functions that one `TORCH_LIBRARY` block, or one helper of it, registers."""
    tokens, namespace, key = registrar.body.tokens, "", ""
    if _LIBRARY.fullmatch(registrar.name) and (given := registrar.parameter_list.split()):
        is_plain = len(given[0]) == 1 and not given[0].first.isupper()
        namespace = given[0].first if is_plain else ""
        key = parse_type(given[1]).name if len(given) == 3 else ""
    for opening, closing in tokens.ends.items():
        callee = tokens.texts[opening - 1]
        is_method = callee in ("impl", "def") and tokens.texts[opening - 2] in (".", "->")
        # A macro whose header was not read is taken to register the function that it is given.
        is_macro = callee.isupper() and tokens.texts[opening + 2] == "," and "CHECK" not in callee
        if tokens.texts[opening] != "(" or not (is_method or is_macro) or closing < opening + 4:
            continue
        first, *others = tokens.inside(opening).split()
        others = [other for other in others if other.first != "{" and "Tag" not in other.words]
        if others and (named := _op_name(first, registrar)):
            words = (
                text for other in others for text in other.texts[:_KEY_TOKENS] if is_name(text)
            )
            keys = [found[1] for found in map(_KEY.fullmatch, words) if found]
            yield Binding(
                named[1] or namespace, named[2], keys[0] if keys else key, others[-1], registrar
            )


def _op_name(argument: Fragment, registrar: Routine) -> re.Match[str] | None:
    if len(argument) == 1 and len(values := registrar.assigned(argument.first)) == 1:
        argument = values[0]
    strings = [
        text[1:-1].removeprefix("(") for text in argument.texts[:_NAME_TOKENS] if text[0] == '"'
    ]
    return _OP_NAME.match('"' + "".join(strings) + '"')
