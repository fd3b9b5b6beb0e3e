"""The schema that would be true of what a kernel did."""

from dataclasses import replace

from opgen.schema.model import Alias, Schema, annotated
from opgen.schema.variants import free_letters


def with_write(schema: Schema, name: str) -> Schema:
    """An argument that is already in an alias set stays in it."""
    sets = tuple(sorted(schema.argument(name).alias_sets - {"*"})) or (_free_set(schema),)
    return _annotate(schema, name, Alias(sets, writes=True))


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
