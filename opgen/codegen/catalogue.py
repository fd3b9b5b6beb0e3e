"""A registry's ops under the Python names that generated code gives them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

from opgen.codegen import declaration
from opgen.codegen.derivatives import Derivatives, read_derivatives
from opgen.codegen.recipe import Recipe, recipe
from opgen.errors import OpgenError
from opgen.runtime.operator import is_reserved, is_selectable
from opgen.runtime.parameters import Parameter, Result, python_names, unused_name
from opgen.sources.contents import Problem
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.text import Span
from opgen.sources.yaml.autocast import DEFAULT_POLICY, autocast_policy

# A module gives these a meaning of its own, so `ops` cannot have an op by such a name.
_MODULE_ATTRIBUTES = frozenset(
    {*dir(ModuleType("ops")), "__all__", "__annotations__", "__builtins__", "__cached__"}
    | {"__file__", "__getattr__", "__path__"}
)


class RegistryError(OpgenError):
    """The registry has a fault that keeps code from being generated.

    `op` is set for a fault that no reading rule reports.
    """

    def __init__(self, message: str, span: Span | None, op: Op | None = None) -> None:
        place = f"{span}: " if span else ""
        super().__init__(f"{place}{message}; nothing was generated")
        self.message, self.op = message, op


@dataclass(frozen=True, eq=False)
class Overload:
    """One op, as generated code names it.

    `variable` is its name in `operators.py`, and `attribute` its name on `ops.NAME`.
    """

    op: Op
    variable: str
    attribute: str

    @cached_property
    def parameters(self) -> list[Parameter]:
        return declaration.parameters(self.op.schema)

    @cached_property
    def results(self) -> list[Result]:
        return declaration.results(self.op.schema)

    @property
    def schema(self) -> str:
        return declaration.schema_text(self.op)

    @property
    def kernels(self) -> declaration.KernelNames:
        return declaration.kernel_names(self.op)

    @property
    def autocast(self) -> str | None:
        """The policy, unless it is the default one."""
        policy = autocast_policy(self.op)
        return policy if isinstance(policy, str) and policy != DEFAULT_POLICY else None

    @property
    def fields(self) -> list[str]:
        """The names of its results, if a `NamedTuple` can have them all."""
        names = [result.name for result in self.results]
        is_named = len(set(names)) == len(names) > 1 and all(n[:1].isalpha() for n in names)
        return [*python_names(names).values()] if is_named and not self.op.derived_from else []

    @property
    def recipe(self) -> Recipe:
        assert self.op.derived_from
        return recipe(self.op.derived_from.schema, self.op.schema)

    @property
    def receiver(self) -> str:
        """A name for `self` in a method, since the schema may have one of its own."""
        return unused_name("_", python_names(p.name for p in self.parameters).values())


@dataclass(frozen=True)
class Family:
    """The overloads behind `ops.NAME`. `attribute` is `name`, unless that is a Python keyword."""

    name: str
    attribute: str
    overloads: tuple[Overload, ...]

    @property
    def selectable(self) -> list[Overload]:
        return [o for o in self.overloads if is_selectable(o.op.schema.overload)]


class Catalogue:
    """All that the templates need to know of a registry. It refuses one that has a fault."""

    def __init__(self, registry: Registry) -> None:
        _check(registry)
        by_name = defaultdict(list)
        for op in (*registry.ops, *registry.derived):
            by_name[op.schema.name].append(op)
        self._variables: set[str] = set()
        self.families = [
            Family(name, attribute, self._overloads(by_name[name]))
            for name, attribute in python_names(sorted(by_name)).items()
        ]
        self.by_op = {o.op: o for family in self.families for o in family.overloads}
        self.declared = [self.by_op[op] for op in registry.ops]
        self.derived = [self.by_op[op] for op in registry.derived]
        self.derivatives: dict[Overload, Derivatives] = {}
        for overload in self.declared:
            found = read_derivatives(overload.op, registry)
            if found.errors:
                raise RegistryError(found.errors[0].message, found.errors[0].span)
            if found.formulas or found.non_differentiable:
                self.derivatives[overload] = found

    @property
    def format(self) -> int:
        """The earliest format of generated code that can express the registry."""
        for found in self.derivatives.values():
            is_plain = all(len([*f.call.walk()]) == len(f.callees) == 1 for f in found.formulas)
            if found.non_differentiable or not is_plain:
                return 3
        return 2 if self.derivatives or any(o.autocast for o in self.declared) else 1

    def _overloads(self, ops: list[Op]) -> tuple[Overload, ...]:
        attributes = python_names(op.schema.overload or "default" for op in ops)
        overloads = []
        for op, (overload, attribute) in zip(ops, attributes.items(), strict=True):
            stem = declaration.plain_name(op.schema.name)
            variable = unused_name(f"{stem}_{overload}", self._variables)
            self._variables.add(variable)
            overloads.append(Overload(op, variable, attribute))
        return tuple(overloads)


def _check(registry: Registry) -> None:
    for problem in registry.problems:
        if problem.rule.startswith("invalid-"):
            raise RegistryError(problem.message, problem.span)
    if registry.unresolved:
        bare = registry.unresolved[0]
        raise RegistryError(f"`{bare.name}` has no schema", bare.span)
    seen: set[str] = set()
    namespaces: dict[str, str] = {}
    for op in (*registry.ops, *registry.derived):
        schema, span = op.schema, op.span()
        if namespaces.setdefault(schema.name, op.namespace) != op.namespace:
            why = f"`ops.{schema.name}` cannot stand for ops of two namespaces"
            raise RegistryError(why, span, op)
        if schema.full_name in seen:
            raise RegistryError(f"`{schema.full_name}` is declared twice", span)
        seen.add(schema.full_name)
        if len({argument.name for argument in schema.arguments}) < len(schema.arguments):
            raise RegistryError(f"`{schema.full_name}` has two arguments of one name", span)
        if schema.varargs or schema.varreturns:
            raise RegistryError("a schema with `...` has no Python signature", span, op)
        if schema.name in _MODULE_ATTRIBUTES:
            raise RegistryError(f"`{schema.name}` has its own meaning in a module", span, op)
        if isinstance(policy := autocast_policy(op), Problem):
            raise RegistryError(policy.message, policy.span)
        if is_reserved(schema.overload):
            raise RegistryError(f"the overload name `{schema.overload}` is reserved", span, op)
