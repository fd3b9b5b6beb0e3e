"""An op as the runtime is told of it. Lint builds these objects, and `generate` prints them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgen.runtime.dtypes import ML_DTYPES
from opgen.runtime.parameters import REQUIRED, Parameter, Result
from opgen.schema.model import Alias, Argument, Schema, Symbol, annotated, innermost
from opgen.schema.variants import aliased_argument, destinations, free_letters
from opgen.schema.vocabulary import SYMBOLS
from opgen.sources.op import Op

# A kernel under one of these keys is array code, which serves NumPy and CuPy alike.
_GENERIC_KEYS = (
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# Where PyTorch and NumPy mean different dtypes by one word, or NumPy lacks the word.
_DTYPE_NAMES = {
    "int": "int32",
    "long": "int64",
    "float": "float32",
    "complex": "complex64",
    "cfloat": "complex64",
}


@dataclass(frozen=True)
class KernelName:
    """A kernel's name. `key` is the dispatch key that gives it, or None if convention does."""

    name: str
    key: str | None


@dataclass(frozen=True)
class KernelNames:
    cpu: KernelName
    cuda: KernelName
    shape: KernelName


def kernel_names(op: Op) -> KernelNames:
    """The names in `dispatch`, and for the rest `NAME_cpu`, `NAME_cuda` and `NAME_shape`."""
    stem = "_".join(filter(None, [plain_name(op.schema.name), op.schema.overload]))

    def named(suffix: str, *keys: str) -> KernelName:
        key = next((key for key in keys if key in op.dispatch), None)
        return KernelName(op.dispatch[key] if key else f"{stem}_{suffix}", key)

    return KernelNames(
        named("cpu", "CPU", *_GENERIC_KEYS),
        named("cuda", "CUDA", *_GENERIC_KEYS),
        named("shape", "Meta"),
    )


def plain_name(name: str) -> str:
    """An op's name as the start of an identifier: `op_ior` for `__ior__`."""
    return f"op_{name.strip('_')}" if name.startswith("__") else name


def schema_text(op: Op) -> str:
    return str(replace(_with_named_sets(op.schema), namespace=op.namespace))


def _with_named_sets(schema: Schema) -> Schema:
    """The schema with an alias letter for each `Tensor!` result and its argument.

    Without one, PyTorch cannot tell which argument the result is.
    """
    letters = free_letters((*schema.arguments, *schema.returns))
    arguments = {argument.name: argument for argument in schema.arguments}
    returns = list(schema.returns)
    for index, result in enumerate(schema.returns):
        if not result.alias_sets and (found := aliased_argument(result, schema)):
            argument = arguments[found.name]
            alias = Alias(tuple(sorted(argument.alias_sets)) or (next(letters),), writes=True)
            arguments[found.name] = replace(argument, type=annotated(argument.type, alias))
            returns[index] = replace(result, type=annotated(result.type, alias))
    named = tuple(arguments[argument.name] for argument in schema.arguments)
    return replace(schema, arguments=named, returns=tuple(returns))


def parameters(schema: Schema) -> list[Parameter]:
    targets = destinations(schema)
    return [
        Parameter(
            argument.name,
            _bare_type(argument),
            default=_default(argument),
            keyword_only=argument.keyword_only,
            written=argument.is_written,
            destination=argument in targets,
        )
        for argument in schema.arguments
    ]


def results(schema: Schema) -> list[Result]:
    aliases = [aliased_argument(result, schema) for result in schema.returns]
    return [
        Result(_bare_type(result), result.name, alias=alias.name if alias else None)
        for result, alias in zip(schema.returns, aliases, strict=True)
    ]


def _bare_type(argument: Argument) -> str:
    return str(annotated(argument.type, None))


def _default(argument: Argument) -> Any:
    if argument.default is None:
        return REQUIRED
    value, element = argument.default.value, innermost(argument.type).name
    if isinstance(value, tuple):
        return [_constant(item, element) for item in value]
    return _constant(value, element)


def _constant(value: Any, element: str) -> Any:
    if not isinstance(value, Symbol):
        return float(value) if element == "float" and type(value) is int else value
    if element != "ScalarType":
        return value.name if element in ("Layout", "MemoryFormat") else SYMBOLS[value.name]
    if value.name in ML_DTYPES:
        return value.name
    try:
        return np.dtype(_DTYPE_NAMES.get(value.name, value.name))
    except TypeError:  # NumPy has no qint8, say, so the kernel gets the word.
        return value.name
