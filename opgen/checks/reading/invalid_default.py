from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.model import Argument, Constant, ListOf, Symbol, innermost, required
from opgen.schema.vocabulary import DTYPE_SYMBOLS
from opgen.sources.op import Op
from opgen.sources.registry import Registry

_INTEGERS = ("int", "SymInt", "DeviceIndex", "ScalarType", "Layout", "MemoryFormat", "QScheme")
_FITS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_INTEGERS, (int,)),
    **dict.fromkeys(("bool", "SymBool"), (bool,)),
    **dict.fromkeys(("str", "Device"), (str,)),
    **dict.fromkeys(("Tensor", "Generator"), ()),
    "float": (int, float),
    "complex": (int, float, complex),
    "Scalar": (bool, int, float, complex),
}
_WORDS = {
    "ScalarType": DTYPE_SYMBOLS | {"complex"},
    "Layout": {"strided"},
    "MemoryFormat": {"contiguous_format"},
}


@rule("invalid-default", Severity.WARNING, Scope.OP)
def invalid_default(op: Op, registry: Registry) -> Iterator[Finding]:
    """A default does not fit its argument's type.

    The runtime accepts the schema, and fails or converts the value only on a call that leaves
    the argument out.

    Wrong:

    ```yaml
    - func: pool(Tensor self, int stride=1.5, Tensor mask=None) -> Tensor
    ```

    Right:

    ```yaml
    - func: pool(Tensor self, int stride=1, Tensor? mask=None) -> Tensor
    ```
    """
    for argument in op.schema.arguments:
        if argument.default and (misfit := _misfit(op, argument, argument.default.value)):
            message = f"gives `{argument.name}` the default `{argument.default.text}`, {misfit}"
            yield Finding(op, argument.name, message)


def _misfit(op: Op, argument: Argument, value: Constant | tuple[Constant, ...]) -> str | None:
    name, type_ = innermost(argument.type).name, required(argument.type)
    if name not in _FITS or (value is None and argument.is_optional):
        return None
    if value is None and op.decorator and op.decorator.inferred:
        return "but it is not optional; put its type hint in `Optional[...]`"
    if value is None:
        return f"but it is not optional; write `{argument.type}?`"
    if isinstance(type_, ListOf) != isinstance(value, tuple):
        return f"which is not of type `{type_}`"
    items = value if isinstance(value, tuple) else (value,)
    # `int[1]` only says that a lone number may stand for a list.
    if isinstance(type_, ListOf) and (type_.size or 1) > 1 and len(items) not in (0, type_.size):
        return f"which does not have {type_.size} items"
    if all(_fits(name, item) for item in items):
        return None
    if name == "bool" and value in (0, 1):
        return f"which is not of type `bool`; write `{bool(value)}`"
    return f"which is not of type `{type_}`"


def _fits(name: str, value: Constant) -> bool:
    if isinstance(value, Symbol):  # Each word is an integer, and older schemas spell enums `int`.
        return value.name in _WORDS[name] if name in _WORDS else name in _INTEGERS
    return type(value) in _FITS[name]
