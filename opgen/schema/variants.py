"""The variants that `autogen` derives, as pure functions from schema to schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import chain, count

from opgen.schema.forms import inputs
from opgen.schema.model import AUGMENTED_OPERATORS, Alias, Argument, Named, Schema, annotated

_ITEM = re.compile(r"([A-Za-z_]\w*)(?:\.([A-Za-z_]\w*))?", re.ASCII)
_DESTINATION_WORDS = ("result", "out", "output", "dst", "dest", "destination")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class VariantError(ValueError):
    """An `autogen` item names a variant that cannot be derived."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class Form(StrEnum):
    FUNCTIONAL = "functional"
    OUT = "out"
    INPLACE = "in-place"
    NEW = "new"


def derive(name: str, source: Schema, forms: Sequence[Schema] = ()) -> Schema:
    """The variant that the `autogen` item `name` on the entry `source` stands for."""
    item = _ITEM.fullmatch(name.removeprefix(f"{source.namespace}::"))
    if not item or item[2] == "default" or (item[2] or "").startswith("__"):
        raise VariantError(f"`{name}` is not the name of a variant; {_choices(source)}")
    named = Schema(item[1], item[2] or "", namespace=source.namespace)
    if any(named.full_name == form.full_name for form in (source, *forms)):
        raise VariantError(f"`{name}` is declared already")
    if source.varargs or source.varreturns:
        raise VariantError("no variant can be derived from a schema with `...`")
    if any(not argument.is_tensor for argument in source.written):
        raise VariantError("no variant can be derived from an op that writes a non-tensor")
    if any(r.aliases and not aliased_argument(r, source, written=True) for r in source.returns):
        raise VariantError(f"`{source.full_name}` returns a view, so it has no variants")
    arguments, returns = _BUILDERS[_form(named, source)](source)
    return Schema(named.name, named.overload, arguments, returns, named.namespace)


def destinations(schema: Schema) -> tuple[Argument, ...]:
    """The arguments that only receive results.

    These are the out= arguments, or the leading ones of `f(Tensor! result, Tensor input) -> ()`.
    Only the name tells such a destination from an accumulator.
    """
    if schema.outs or schema.returns or schema.is_inplace:
        return () if _keyword_state(schema) else schema.outs
    leading: list[Argument] = []
    for argument in schema.arguments:
        if not (_is_plain(argument) and argument.is_written and _names_destination(argument.name)):
            break
        leading.append(argument)
    return tuple(leading)


def aliased_argument(result: Argument, schema: Schema, *, written: bool = False) -> Argument | None:
    """The argument that a result is declared to be, or to be a view of."""
    for argument in schema.written if written else schema.arguments:
        if (result.alias_sets & argument.alias_sets) - {"*"}:
            return argument
    # The short form, `f_(Tensor! self) -> Tensor!`, names no set.
    if result.is_written and not result.alias_sets and schema.written:
        candidates = schema.outs or schema.written
        position = [r is result for r in schema.returns if r.is_written].index(True)
        return candidates[min(position, len(candidates) - 1)]
    return None


def unreturned(schema: Schema, arguments: Sequence[Argument]) -> list[Argument]:
    """The written `arguments` that no result stands for, `self` and destinations first."""
    returned = [aliased_argument(result, schema) for result in schema.returns]
    left = [argument for argument in arguments if argument not in returned]
    return sorted(left, key=lambda argument: (argument.name != "self", not argument.is_out))


def inplace_name(schema: Schema) -> str:
    """The name of the in-place form: `add_` for `add`, and `__ior__` for `__or__`."""
    base = schema.base_name
    is_operator = base.startswith("__") and base[2:-2] in AUGMENTED_OPERATORS
    return f"__i{base[2:]}" if is_operator else f"{base}_"


def _keyword_state(schema: Schema) -> tuple[Argument, ...]:
    """Written keyword arguments that the op may also read, since nothing makes it an out= form."""
    is_out_form = "out" in schema.overload.split("_") or any(
        _names_destination(out.name) or _returns(schema, out) for out in schema.outs
    )
    return () if is_out_form else schema.outs


def _refuse_keyword_state(schema: Schema) -> None:
    if state := _keyword_state(schema):
        raise VariantError(
            f"`{state[0].name}` would pass for an out= argument there; make it positional"
        )


def _names_destination(name: str) -> bool:
    words = (word.lower() for word in _WORD.findall(name))
    return any(word in (known, f"{known}s") for word in words for known in _DESTINATION_WORDS)


def _form(named: Schema, source: Schema) -> Form:
    """Which form of `source` the name of a variant asks for."""
    suffix = named.overload.rpartition("_")[2]
    if named.name == inplace_name(source) and not source.is_inplace:
        return Form.INPLACE
    if named.name == f"{source.base_name}_functional":
        return Form.FUNCTIONAL
    if named.name == source.base_name:
        if suffix in (Form.OUT, Form.FUNCTIONAL, Form.NEW):
            return Form(suffix)
        if source.is_inplace and named.overload == source.overload:
            return Form.FUNCTIONAL
        if source.outs and named.overload in ("", source.overload.removesuffix("_out")):
            return Form.FUNCTIONAL
    raise VariantError(
        f"`{named.full_name}` is not a variant of `{source.full_name}`; {_choices(source)}"
    )


def _choices(source: Schema) -> str:
    """The end of a message, which lists the variants that the op can have."""
    base, overload = source.base_name, "" if source.outs else source.overload
    dotted, prefix = (f".{overload}", f"{overload}_") if overload else ("", "")
    names = {
        Form.FUNCTIONAL: base + dotted if source.is_inplace else f"{base}.{prefix}functional",
        Form.OUT: f"{base}.{prefix}out",
        Form.INPLACE: inplace_name(source) + dotted,
        Form.NEW: f"{base}.{prefix}new",
    }
    possible = []
    for form, name in names.items():
        try:
            _BUILDERS[form](source)
        except VariantError:
            continue
        possible.append(f"`{name}`")
    return f"it can have {', '.join(possible)}" if possible else "it can have none"


Signature = tuple[tuple[Argument, ...], tuple[Argument, ...]]


def _functional(source: Schema) -> Signature:
    if not source.written:
        raise VariantError(f"`{source.full_name}` writes nothing, so it is functional already")
    kept = source.arguments if _keyword_state(source) else inputs(source)
    return tuple(map(_bare, kept)), _outputs(source, source.written)


def _new(source: Schema) -> Signature:
    targets = destinations(source)
    if not targets or source.outs:
        raise VariantError(
            f"`{source.full_name}` is not destination-first, as `f(Tensor! result, ...) -> ()` is; "
            f"a destination has one of {', '.join(_DESTINATION_WORDS)} in its name"
        )
    arguments = tuple(argument for argument in source.arguments if argument not in targets)
    return arguments, tuple(Argument("", Named("Tensor")) for _ in targets)


def _out(source: Schema) -> Signature:
    _refuse_keyword_state(source)
    if source.outs:
        raise VariantError(f"`{source.full_name}` is an out= form already")
    if destinations(source):
        return _out(_with(source, _new(source)))
    # What the op would return or overwrite goes to out=. Its other writes remain.
    redirected = [a for a in source.written if _returns(source, a)]
    if source.is_inplace and source.written:
        redirected.append(source.written[0])
    elif not any(result.is_tensor for result in source.returns):
        redirected += source.written
    arguments = tuple(_bare(a) if a in redirected else a for a in inputs(source))
    outputs = _outputs(source, [a for a in source.written if a in redirected])
    if not any(output.is_tensor for output in outputs):
        raise VariantError(f"`{source.full_name}` produces no tensor to put in out=")
    letters = free_letters(arguments)
    outs, returns = [], []
    for position, output in enumerate(outputs):
        if not output.is_tensor:
            returns.append(output)
            continue
        type_ = annotated(output.type, Alias((next(letters),), writes=True))
        name = "out" if len(outputs) == 1 else f"out{position}"
        if any(argument.name == name for argument in arguments):
            raise VariantError(f"`{source.full_name}` has an argument named `{name}` already")
        outs.append(Argument(name, type_, keyword_only=True))
        if all(map(_is_plain, outputs)):
            returns.append(Argument("", type_))
    return (*arguments, *outs), tuple(returns)


def _inplace(source: Schema) -> Signature:
    _refuse_keyword_state(source)
    if source.is_inplace:
        raise VariantError(f"`{source.full_name}` is an in-place form already")
    targets = destinations(source)
    arguments = tuple(argument for argument in inputs(source) if argument not in targets)
    outputs = _outputs(source, targets)
    first = arguments[0] if arguments else None
    if not first or not first.is_tensor or first.is_optional or first.keyword_only or first.aliases:
        raise VariantError("an in-place form needs a first argument that is a read-only tensor")
    if [output.type for output in outputs] != [first.type]:
        raise VariantError(f"an in-place form needs exactly one result, a `{first.type}`")
    type_ = annotated(first.type, Alias((next(free_letters(arguments)),), writes=True))
    returns = () if first.is_list else (Argument("", type_),)
    return (replace(first, type=type_), *arguments[1:]), returns


_BUILDERS = {Form.FUNCTIONAL: _functional, Form.OUT: _out, Form.INPLACE: _inplace, Form.NEW: _new}


def _outputs(source: Schema, written: Sequence[Argument]) -> tuple[Argument, ...]:
    """The op's results, then the new value of each of `written`."""
    values = [Argument(f"{a.name}_out", _bare(a).type) for a in unreturned(source, written)]
    return (*map(_bare, source.returns), *values)


def _returns(schema: Schema, argument: Argument) -> bool:
    return any(aliased_argument(result, schema) is argument for result in schema.returns)


def _with(schema: Schema, signature: Signature) -> Schema:
    return replace(schema, arguments=signature[0], returns=signature[1])


def _bare(argument: Argument) -> Argument:
    if not argument.aliases:
        return argument
    return replace(argument, type=annotated(argument.type, None))


def _is_plain(argument: Argument) -> bool:
    return isinstance(argument.type, Named) and argument.is_tensor


def free_letters(arguments: Sequence[Argument]) -> Iterator[str]:
    """The names of alias sets that none of the arguments uses."""
    used = {name for argument in arguments if argument.aliases for name in argument.alias_sets}
    names = chain("abcdefghijklmnopqrstuvwxyz", (f"a{number}" for number in count()))
    return (name for name in names if name not in used)
