"""What PyTorch's own generator demands of an entry, beyond the grammar."""

from opgen.schema.forms import inputs
from opgen.schema.model import Argument
from opgen.sources.op import Op


def torchgen_objection(op: Op, argument: Argument) -> str | None:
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
    return None
