"""Which schemas are forms of one op: plain, in-place, out= and functional."""

from collections.abc import Hashable

from opgen.schema.model import Argument, Schema, annotated

# An out= form leaves these out, since `out` already has them.
_TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")


def inputs(schema: Schema) -> tuple[Argument, ...]:
    """The arguments that every form of the op has."""
    if not (schema.arguments and schema.arguments[-1].keyword_only):
        return schema.arguments
    names = {argument.name for argument in schema.arguments if argument.keyword_only}
    options = _TENSOR_OPTIONS if names.issuperset(_TENSOR_OPTIONS) else ()
    return tuple(a for a in schema.arguments if not a.is_out and a.name not in options)


def plain_overload(schema: Schema) -> str:
    """The overload name of an out= form without its suffix: `Tensor` for `Tensor_out`."""
    return schema.overload.removesuffix("out").rstrip("_")


def signature(schema: Schema) -> Hashable:
    """A key that the forms of one op share, and no other op has."""
    shared = tuple(
        [(a.name, annotated(a.type, None) if a.aliases else a.type) for a in inputs(schema)]
    )
    return schema.namespace, schema.base_name, shared
