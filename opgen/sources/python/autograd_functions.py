"""The `autograd.Function`s of the files, each as an op."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opgen.schema.model import Argument, ListOf, Named, Schema
from opgen.sources.op import Op, OpKind
from opgen.sources.python.classes import ClassDefinition, FunctionDefinition, definitions_at
from opgen.sources.python.modules import SourceModule
from opgen.sources.python.syntax import name_of, parameters

_ROOTS = ("Function", "InplaceFunction", "NestedIOFunction")
_CLASS = re.compile(r"class\s+\w+\s*(?:\[[^]]{0,500}\]\s*)?\(([^)]{1,1000})")
_OTHER_NAME = re.compile(r"Function as (\w+)|(?<!\w)(\w+) *= *[\w.]*\bFunction\b")


class AutogradFunction(NamedTuple):
    """A Function's op, and the methods that it has or inherits."""

    op: Op
    definition: ClassDefinition
    forward: FunctionDefinition
    setup_context: FunctionDefinition | None
    backward: FunctionDefinition | None


def read_functions(modules: Sequence[SourceModule]) -> Iterator[AutogradFunction]:
    """Each Function that has a `forward`. Only a file that names one as a base is parsed."""
    if not (users := [module for module in modules if "autograd" in module.file.text]):
        return
    heirs = _heirs(modules)
    names = [*_ROOTS]
    for module in users:
        names += (one or other for one, other in _other_names(module.file.text))
    seen: set[ast.AST] = set()
    while names:
        for module, offsets in heirs.pop(names.pop(0), {}).items():
            for scope, node in definitions_at(module, offsets):
                if not isinstance(node, ast.ClassDef) or node in seen:
                    continue
                seen.add(node)
                if is_autograd_function(definition := ClassDefinition(scope, node)):
                    names.append(node.name)
                    if function := _read(definition):
                        yield function


def is_autograd_function(definition: ClassDefinition) -> bool:
    outside = (each for each in definition.lineage() if isinstance(each, str))
    return any(n.startswith("torch.autograd.") and n.rpartition(".")[2] in _ROOTS for n in outside)


def takes_context(definition: ClassDefinition) -> bool:
    """Whether `forward` gets `ctx`, which it does unless the class has a `setup_context`."""
    return definition.method("setup_context") is None


def _other_names(text: str) -> list[tuple[str, str]]:
    lines = (line for line in text.splitlines() if "Function" in line)
    return [found for line in lines for found in _OTHER_NAME.findall(line)]


def _heirs(modules: Sequence[SourceModule]) -> dict[str, dict[SourceModule, list[int]]]:
    """For each word among the bases of a class, the places of those classes."""
    heirs: dict[str, dict[SourceModule, list[int]]] = defaultdict(lambda: defaultdict(list))
    for module in modules:
        for found in _CLASS.finditer(module.file.text):
            for word in re.findall(r"\w+", found[1]):
                heirs[word][module].append(found.start())
    return heirs


def _read(definition: ClassDefinition) -> AutogradFunction | None:
    forward = definition.method("forward")
    if not forward or _only_raises(forward):
        return None  # It is only a base for others.
    module = definition.scope.module
    inputs = input_parameters(forward, takes_context(definition))
    arguments = (
        Argument(
            each.arg, ListOf(Named("Any")) if each is forward.node.args.vararg else Named("Any")
        )
        for each in inputs
    )
    op = Op(
        Schema(definition.node.name, arguments=tuple(arguments)),
        module.name,
        named_at=name_of(module.file, definition.node).span(),
        kind=OpKind.AUTOGRAD_FUNCTION,
    )
    backward = definition.method("backward") or definition.method("vjp")
    return AutogradFunction(op, definition, forward, definition.method("setup_context"), backward)


def _only_raises(method: FunctionDefinition) -> bool:
    *others, last = method.node.body
    return isinstance(last, ast.Raise) and all(isinstance(each, ast.Expr) for each in others)


def input_parameters(method: FunctionDefinition, has_context: bool) -> list[ast.arg]:
    """The parameters after `cls` and `ctx`. `*args` is the last."""
    named = [parameter for parameter, _ in parameters(method.node)]
    skipped = has_context + method.has_decorator("classmethod")
    if named and named[0].arg == "cls":  # A base may be handed its subclass.
        skipped = has_context + 1
    return [*named[skipped:], *filter(None, [method.node.args.vararg])]
