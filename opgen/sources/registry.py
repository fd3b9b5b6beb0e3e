"""The ops that a set of files declares, and those that follow from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from opgen.schema.forms import signature
from opgen.schema.variants import VariantError, derive
from opgen.sources.contents import BareName, Contents, Problem
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op
from opgen.sources.project import Project
from opgen.sources.reading import list_inputs, read_inputs

if TYPE_CHECKING:
    from opgen.sources.yaml.entry import YamlEntry


@dataclass(eq=False)
class Registry:
    """The ops of a set of files that are checked together.

    `project` is set if these files are that project's whole registry. `ops` are the declared ops,
    then those that are given by name and that PyTorch declares. `derived` are those that `autogen`
    asks for. `unresolved` are the names that could not be looked up, and `problems` is what could
    not be read. `is_partial` says that the library has further ops, as when only some of a live one
    were asked for.
    """

    files: Sequence[Contents] = ()
    project: Project | None = None
    ops: list[Op] = field(default_factory=list)
    derived: list[Op] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unresolved: list[BareName] = field(default_factory=list)
    is_partial: bool = False
    _groups: dict[Hashable, defaultdict[Hashable, list[Op]]] = field(default_factory=dict)

    @property
    def entries(self) -> Iterator[YamlEntry]:
        return (entry for contents in self.files for entry in contents.entries)

    @cached_property
    def schemaless(self) -> list[Op]:
        """The ops that have no schema. They are not among `ops`, so no schema's rule sees them."""
        return [op for contents in self.files for op in contents.schemaless]

    def family(self, op: Op) -> list[Op]:
        """The ops of `op`'s library that share its base name, with any overload."""
        return self._families.get(_family_key(op), [])

    def forms(self, op: Op) -> list[Op]:
        """The plain, in-place, out= and functional forms of an op, itself among them."""
        return self._grouped(op, _signature)[_signature(op)]

    def with_overload(self, op: Op, overload: str) -> list[Op]:
        """The members of `op`'s family that have this overload name."""
        return self._grouped(op, _overload)[overload]

    def named(self, op: Op, full_name: str) -> list[Op]:
        """The members of `op`'s family that are called `name.overload`."""
        members = self.with_overload(op, full_name.partition(".")[2])
        return [member for member in members if member.schema.full_name == full_name]

    def has_autograd(self, op: Op) -> bool:
        """Whether one of the files calls `register_autograd` for the op."""
        names = op.schema.name, f"{op.namespace}::{op.schema.name}"
        is_named = not op.entry and not self._with_autograd.isdisjoint(names)
        return is_named or bool(op.decorator and op.decorator.has_autograd)

    @cached_property
    def _with_autograd(self) -> set[str]:
        return {name for contents in self.files for name in contents.with_autograd}

    def _grouped(self, op: Op, by: Callable[[Op], Hashable]) -> defaultdict[Hashable, list[Op]]:
        """The family of `op`, grouped by a key. It is cached, since a family may be large."""
        family = _family_key(op)
        if (family, by) not in self._groups:
            groups = self._groups[family, by] = defaultdict(list)
            for member in self._families.get(family, ()):
                groups[by(member)].append(member)
        return self._groups[family, by]

    @cached_property
    def _families(self) -> dict[tuple[str, str, str], list[Op]]:
        families = defaultdict(list)
        for op in (*self.ops, *self.derived):
            if not op.named_at:
                families[_family_key(op)].append(op)
        return dict(families)


def read_registry(paths: Iterable[Path], project: Project | None = None) -> Registry:
    """Read files and folders as one registry. With `project`, they are that project's."""
    return assemble(read_inputs(list_inputs(paths, project)), project)


def assemble(files: Sequence[Contents], project: Project | None = None) -> Registry:
    """Make one registry of the files, with its `autogen` variants and its bare names resolved."""
    registry = Registry(files, project)
    if has_cpp_kernels(registry):
        from opgen.sources.cpp.unwritten import with_unwritten

        files = registry.files = with_unwritten(registry)
    declared = Registry(ops=[op for contents in files for op in contents.ops])
    registry.ops += declared.ops
    registry.problems += (problem for contents in files for problem in contents.problems)
    _derive(declared, registry)
    if names := [name for contents in files for name in contents.names]:
        _resolve(names, registry)
    return registry


def is_decomposed(forms: Iterable[Op]) -> bool:
    """Whether PyTorch runs an op through other ops, so that torchgen generates nothing for it."""
    return all(
        "core" not in op.tags
        and not (op.entry and "structured_delegate" in op.entry.table.keys)
        and not (op.entry and op.entry.flag("structured"))
        and (not op.dispatch or "CompositeImplicitAutograd" in op.dispatch)
        for op in forms
        if not op.derived_from
    )


def _family_key(op: Op) -> tuple[str, str, str]:
    return op.site.library, op.namespace, op.schema.base_name


def are_forms(op: Op, other: Op) -> bool:
    """Whether two ops of one family take the same inputs."""
    return _signature(op) == _signature(other)


def _overload(op: Op) -> str:
    return op.schema.overload


def _signature(op: Op) -> Hashable:
    """The key that an op's forms share, whether or not each spells out the namespace."""
    return signature(replace(op.schema, namespace="") if op.schema.namespace else op.schema)


def _derive(declared: Registry, registry: Registry) -> None:
    """Add the variants that `autogen` asks for to `registry`, or the problems with them."""
    sources: dict[Hashable, Op] = {}
    for op in declared.ops:
        if not (op.autogen and op.entry):
            continue
        skipped = op.entry.torchgen and is_decomposed([op]) and is_decomposed(declared.forms(op))
        for word in op.entry.words("autogen"):
            taken = declared.named(op, word.text.rpartition("::")[2])
            try:
                schema = derive(word.text, op.schema, [other.schema for other in taken])
            except VariantError as error:
                registry.problems.append(Problem("invalid-autogen", str(error), word.span, op.name))
                continue
            # The plain and the in-place form may both ask for the one out= form.
            key = op.site, op.namespace, schema.full_name
            if not skipped and (key not in sources or sources[key] not in declared.forms(op)):
                variant = Op(schema, op.namespace, tags=op.tags, derived_from=op, site=op.site)
                registry.derived.append(variant)
            sources.setdefault(key, op)


def _resolve(names: list[BareName], registry: Registry) -> None:
    """Give each bare name the schema that the files, or else the installed torch, have for it."""
    from opgen.sources.installed import installed_aten

    aten = installed_aten()
    own = {op.name: op for op in (*registry.ops, *registry.derived)}
    for bare in names:
        in_aten = aten is not None and bare.name.startswith("aten::")
        if known := (aten.ops.get(bare.name) if aten else None) or own.get(bare.name):
            op = Op(known.schema, known.namespace, None, known.dispatch, known.tags)
            registry.ops.append(replace(op, named_at=bare.span, site=bare.site))
        elif bare.among_schemas:
            message = f"expected a schema: `{bare.span.text}` has no arguments and results"
            problem = Problem("invalid-schema", message, bare.span, bare.span.text)
            registry.problems.append(problem)
        elif aten and in_aten:
            message = aten.why_unknown(bare.name)
            registry.problems.append(Problem("unknown-op", message, bare.span, bare.name))
        else:
            registry.unresolved.append(bare)
