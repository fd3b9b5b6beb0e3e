"""What PyTorch's own generator demands of an entry, beyond the grammar."""

from collections.abc import Collection

from opgen.schema.forms import inputs
from opgen.schema.model import Argument, ListOf, OptionalOf, required
from opgen.sources.op import Op
from opgen.sources.registry import is_decomposed


def torchgen_objection(op: Op, argument: Argument, forms: Collection[Op]) -> str | None:
    """Why torchgen would refuse the entry if it wrote this argument, as a predicate."""
    schema = op.schema
    names = [other.name for other in schema.arguments]
    if "self" in names and names.index(argument.name) <= names.index("self"):
        return "lets only an in-place form write `self`, and none an argument before it"
    if argument.keyword_only:
        return "takes a written keyword argument for an out= argument"
    if any(result.aliases and not result.is_written for result in schema.returns):
        return "does not let a view write"
    if len(inputs(schema)) + len(schema.outs) < len(names):
        return "does not let a factory write"
    if op.entry and (op.entry.flag("structured") or op.entry.names("structured_delegate")):
        return "lets a structured op write only its result"
    if "core" in op.tags:
        return "wants a `core` op to be functional"
    type_ = required(argument.type)
    if isinstance(type_, ListOf) and isinstance(type_.element, OptionalOf):
        return "cannot annotate a list of optional tensors"
    if len(forms) > 1 and not schema.written and not _gets_functional(op, forms):
        return "wants a functional form beside the others, and would generate none"
    later = schema.arguments[names.index(argument.name) :]
    if op.autogen and any(other.is_written for other in later):
        return "needs alias letters in order to generate an out= form"
    return None


def _gets_functional(plain: Op, forms: Collection[Op]) -> bool:
    has_out = any(form.schema.outs for form in forms) or any("out" in i for i in plain.autogen)
    return has_out and not is_decomposed(forms)
