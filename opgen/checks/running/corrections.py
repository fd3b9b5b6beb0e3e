"""The schema that would be true of what a kernel did, or else the change to the kernel."""

from dataclasses import replace

from opgen.schema.model import Alias, Argument, Named, Schema, annotated, innermost
from opgen.schema.variants import free_letters
from opgen.sources.op import Op


def is_custom_op(op: Op) -> bool:
    """Whether C++ or Python registers the op outside aten, where `torch.compile` takes less."""
    return op.namespace != "aten" and not op.entry and bool(op.namespace or op.literal)


def alias_correction(op: Op, name: str, position: int) -> tuple[str | None, str]:
    """The corrected schema, if one would do no harm, and the advice for an undeclared alias."""
    if is_custom_op(op):
        return None, instead_of_alias(op.schema, name)
    fixed = with_alias(op.schema, name, position)
    advice = f"return a copy, or declare {fixed.argument(name)} and annotate the result alike"
    return str(fixed), advice


def instead_of_alias(schema: Schema, name: str) -> str:
    """What to change in the kernel of a custom op that returns an alias of this argument."""
    is_written = any(argument.name == name for argument in schema.written)
    change = f"stop returning `{name}`, or return a clone" if is_written else "return a clone"
    return f"{change}; outside aten, torch.compile refuses a result with an alias annotation"


def result_that_forbids_writes(schema: Schema) -> Argument | None:
    """The result for which `torch.compile` takes this custom op only while it writes nothing.

    It functionalizes a write only if every result is a plain tensor. An op that returns no
    tensor, or an alias, does not compile either way.
    """
    returns = schema.returns
    if schema.written or any(r.aliases for r in returns) or not any(r.is_tensor for r in returns):
        return None
    return next((result for result in returns if result.type != Named("Tensor")), None)


def with_write(schema: Schema, name: str, letter: str = "") -> Schema:
    """Mark an argument as written, in its own alias set or else in `letter` or a free one.

    A result in that set is the written memory, so it gets the `!` too.
    """
    alias = innermost(schema.argument(name).type).alias or Alias((letter or _free_set(schema),))
    returns = []
    for result in schema.returns:
        own = innermost(result.type).alias
        if own and set(own.sets) & set(alias.sets) - {"*"}:
            result = replace(result, type=annotated(result.type, replace(own, writes=True)))
        returns.append(result)
    return replace(_annotate(schema, name, replace(alias, writes=True)), returns=tuple(returns))


def without_write(schema: Schema, name: str) -> Schema | None:
    """None for an in-place or out= form, or a returned argument, where more has to change."""
    argument = schema.argument(name)
    returned = any(result.alias_sets & argument.alias_sets for result in schema.returns)
    if returned or argument.is_out or schema.is_inplace:
        return None
    return _annotate(schema, name, None)


def with_alias(schema: Schema, name: str, position: int) -> Schema:
    """`position` is that of the result, unless the op has only one, which may be a list."""
    argument = schema.argument(name)
    sets = tuple(sorted(argument.alias_sets - {"*"})) or (_free_set(schema),)
    alias = Alias(sets, argument.is_written)
    returns = list(schema.returns)
    position = position if len(returns) > 1 else 0
    result = returns[position]
    returns[position] = replace(result, type=annotated(result.type, alias))
    on_argument = replace(alias, after=("*",)) if result.is_list else alias
    return replace(_annotate(schema, name, on_argument), returns=tuple(returns))


def _annotate(schema: Schema, name: str, alias: Alias | None) -> Schema:
    arguments = (
        replace(argument, type=annotated(argument.type, alias))
        if argument.name == name
        else argument
        for argument in schema.arguments
    )
    return replace(schema, arguments=tuple(arguments))


def _free_set(schema: Schema) -> str:
    return next(free_letters((*schema.arguments, *schema.returns)))
