"""The repairs themselves, as changes to the schemas of one op's forms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from opgen.checks.reading.missing_inplace_operator import augmented_form
from opgen.checks.reading.missing_variant import functional_item
from opgen.checks.rule import Finding
from opgen.checks.running.corrections import (
    instead_of_alias,
    is_custom_op,
    result_that_forbids_writes,
    with_write,
)
from opgen.effects import RANDOM_TAG
from opgen.fix.conventions import torchgen_objection
from opgen.schema.model import Alias, Argument, Schema, annotated, innermost
from opgen.schema.variants import VariantError, derive, free_letters
from opgen.sources.op import Op
from opgen.sources.registry import Registry


class UnfixableError(Exception):
    """The repair would make the file worse. The message says why, and what to do instead."""


class KernelChangeError(UnfixableError):
    """No true schema would compile, so the kernel has to change. The message is the advice."""


class Change(NamedTuple):
    """An op's new schema, and the items to add to its entry."""

    schema: Schema
    autogen: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


class Draft:
    """The pending changes to the forms of one op.

    Each repair takes a finding and returns its advice, or raises and changes nothing.
    """

    def __init__(self, registry: Registry, op: Op) -> None:
        self.registry = registry
        self.changes = {f: Change(f.schema) for f in registry.forms(op) if not f.derived_from}

    def declare_write(self, op: Op, finding: Finding) -> str:
        name = finding.argument or ""
        if _is_functional_by_name(op.schema):
            raise UnfixableError(f"a functional form must write nothing; copy `{name}` first")
        forms = [form for form in self.changes if form is op or not self._is_twin(form)]
        forms = [form for form in forms if _argument(form.schema, name)]
        for form in forms:
            _check_may_write(form, name, forms, self.registry)
        if self._is_custom(op) and (result := result_that_forbids_writes(op.schema)):
            raise KernelChangeError(
                f"write to a clone of `{name}`, or mark it and return only plain tensors;"
                f" torch.compile refuses an op that writes and returns `{result.type}`"
            )
        letter = self._letter(name, forms)
        changed = {form: self._written(form, name, letter) for form in forms}
        self._accept(changed)
        advice = str(replace(self.changes[op].schema.argument(name), default=None))
        if op.decorator:
            advice = f'add "{name}" to mutates_args'
        if twins := [form.schema.full_name for form in self.changes if self._is_twin(form)]:
            return f"{advice}; `{twins[0]}` must then return the new `{name}` too"
        item = self._add_functional(op)
        return f"{advice}, and autogen: {item}" if item else advice

    def declare_alias(self, op: Op, finding: Finding) -> str:
        schema = self.changes[op].schema
        argument = _argument(schema, finding.argument or "")
        positions = finding.evidence.results if finding.evidence else ()
        if len(schema.returns) == 1:  # A list, whose items the positions count.
            positions = (0,)
        if not argument or not positions or max(positions) >= len(schema.returns):
            raise UnfixableError
        if self._is_custom(op):
            raise KernelChangeError(instead_of_alias(schema, argument.name))
        if op.entry and op.entry.torchgen:
            raise UnfixableError("torchgen would take the op for a view; return a clone instead")
        if _is_functional_by_name(schema):
            raise UnfixableError("a functional form must return a copy")
        letter = min(argument.alias_sets - {"*"}, default=None) or self._free_letter()
        returns = list(schema.returns)
        for at in positions:
            old = innermost(returns[at].type).alias or Alias()
            sets = tuple(dict.fromkeys((*old.sets, letter)))
            returns[at] = _with_alias(returns[at], Alias(sets, old.writes or argument.is_written))
        if not argument.alias_sets - {"*"}:
            spreads = any(returns[at].is_list for at in positions) and not argument.is_list
            alias = Alias((letter,), argument.is_written, ("*",) if spreads else ())
            argument = _with_alias(argument, alias)
        self._accept({op: replace(_with_argument(schema, argument), returns=tuple(returns))})
        results = ", ".join(str(returns[at].type) for at in positions)
        return f"{replace(argument, default=None)}, returned as {results}; or return a copy"

    def declare_randomness(self, op: Op, finding: Finding) -> str:
        if not (op.entry and op.entry.takes_autogen):
            raise UnfixableError
        for form, change in self.changes.items():
            if form.entry and RANDOM_TAG not in form.tags:
                self.changes[form] = change._replace(tags=(RANDOM_TAG,))
        return f"tags: {RANDOM_TAG}"

    def add_functional(self, op: Op, finding: Finding) -> str:
        if item := self._add_functional(op):
            return f"autogen: {item}"
        raise UnfixableError

    def add_inplace_operator(self, op: Op, finding: Finding) -> str:
        augmented = augmented_form(op.schema)
        # torchgen derives no in-place form, and a declaration without a kernel would not build.
        if not (augmented and op.entry and op.entry.takes_autogen and not op.entry.torchgen):
            raise UnfixableError
        self._add_autogen(op, augmented.full_name)
        return f"autogen: {augmented.full_name}"

    def drop_scalar_write(self, op: Op, finding: Finding) -> str:
        schema = self.changes[op].schema
        marked = schema.argument(finding.argument or "")
        if op.decorator or any(result.alias_sets & marked.alias_sets for result in schema.returns):
            raise UnfixableError
        argument = _with_alias(marked, None)
        self._accept({op: _with_argument(schema, argument)})
        return str(replace(argument, default=None))

    def _written(self, form: Op, name: str, letter: str) -> Schema:
        schema = self.changes[form].schema
        argument = schema.argument(name)
        if argument.is_written:
            return schema
        if form.decorator and form.decorator.inferred:  # As torch will name it.
            letter = f"a{schema.arguments.index(argument)}"
        return with_write(schema, name, letter)

    def _is_custom(self, op: Op) -> bool:
        """Whether the op is registered by hand outside aten, as one in YAML may be too."""
        if not op.entry:
            return is_custom_op(op)
        project = self.registry.project
        is_generated = op.entry.torchgen or (project and op.namespace not in project.torch)
        return not is_generated and op.namespace not in ("", "aten")

    def _is_twin(self, form: Op) -> bool:
        """Whether this is a declared functional form, which returns what the others write."""
        if self.changes[form].schema.written:
            return False
        others = (a for other in self.changes for a in other.schema.arguments[1:])
        returns_more = len(form.schema.returns) > 1 and any(
            argument.is_written and not argument.is_out for argument in others
        )
        return _is_functional_by_name(form.schema) or returns_more

    def _letter(self, name: str, forms: Iterable[Op]) -> str:
        """The letter that some form gives this argument already, if no other has a use for it."""
        schemas = [self.changes[form].schema for form in forms]
        given = {letter for s in schemas for letter in s.argument(name).alias_sets} - {"*"}
        unmarked = [schema for schema in schemas if not schema.argument(name).aliases]
        taken = {letter for item in _items(unmarked) for letter in item.alias_sets}
        return min(given - taken, default=None) or self._free_letter()

    def _free_letter(self) -> str:
        return next(free_letters(_items(change.schema for change in self.changes.values())))

    def _add_functional(self, op: Op) -> str | None:
        schemas = {form: change.schema for form, change in self.changes.items()}
        found = functional_item(self.registry, schemas)
        if found:
            self._add_autogen(*found)
        return found[1] if found else None

    def _add_autogen(self, op: Op, item: str) -> None:
        change = self.changes[op]
        if item not in change.autogen:
            self.changes[op] = change._replace(autogen=(*change.autogen, item))

    def _accept(self, schemas: Mapping[Op, Schema]) -> None:
        """Take the new schemas, unless a variant that is derived today would be lost."""
        for form, schema in schemas.items():
            derived = (
                item
                for item in form.autogen
                if any(other.derived_from for other in self.registry.named(form, item))
            )
            for item in (*derived, *self.changes[form].autogen):
                try:
                    derive(item, schema)
                except VariantError as error:
                    raise UnfixableError(f"`autogen: {item}` would then fail: {error}") from error
        for form, schema in schemas.items():
            self.changes[form] = self.changes[form]._replace(schema=schema)


def _check_may_write(op: Op, name: str, forms: list[Op], registry: Registry) -> None:
    argument = op.schema.argument(name)
    if argument.is_written:
        return
    if not argument.is_tensor:
        raise UnfixableError
    if registry.has_autograd(op):
        raise UnfixableError("torch refuses register_autograd on an op that writes its arguments")
    if not op.entry and (tags := op.tags & {"inplace", "out"}):
        raise UnfixableError(f"an op with `Tag.{min(tags)}` may write only what it returns")
    if op.entry and op.entry.torchgen and (objection := torchgen_objection(op, argument, forms)):
        raise UnfixableError(f"torchgen {objection}")


def _is_functional_by_name(schema: Schema) -> bool:
    return schema.name.endswith("_functional") or schema.overload.endswith("functional")


def _argument(schema: Schema, name: str) -> Argument | None:
    return next((argument for argument in schema.arguments if argument.name == name), None)


def _with_alias(argument: Argument, alias: Alias | None) -> Argument:
    return replace(argument, type=annotated(argument.type, alias))


def _with_argument(schema: Schema, new: Argument) -> Schema:
    arguments = tuple(new if old.name == new.name else old for old in schema.arguments)
    return replace(schema, arguments=arguments)


def _items(schemas: Iterable[Schema]) -> list[Argument]:
    return [item for schema in schemas for item in (*schema.arguments, *schema.returns)]
