from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.model import innermost
from opgen.sources.op import Op
from opgen.sources.registry import Registry

# Lists, dictionaries, storages and objects are shared with the caller, and can be written.
_BY_VALUE = frozenset(
    {"int", "SymInt", "float", "complex", "bool", "SymBool", "str", "Scalar", "ScalarType"}
    | {"Layout", "MemoryFormat", "Device", "DeviceIndex"}
)


@rule("non-tensor-write", Severity.WARNING, Scope.OP)
def non_tensor_write(op: Op, registry: Registry) -> Iterator[Finding]:
    """A number, flag or string is marked `!`, though it is passed by value.

    No kernel can write it. The runtime accepts the mark and treats the op as one that writes,
    and `torch.compile` then cannot make it functional.

    Wrong:

    ```yaml
    - func: fill_(Tensor(a!) self, int! count) -> Tensor(a!)
    ```

    Right:

    ```yaml
    - func: fill_(Tensor(a!) self, int count) -> Tensor(a!)
    ```
    """
    for argument in op.schema.arguments:
        named = innermost(argument.type)
        if named.alias and named.alias.writes and named.name in _BY_VALUE:
            message = f"marks `{argument.name}` as written, but `{named.name}` is passed by value"
            yield Finding(op, argument.name, message)
