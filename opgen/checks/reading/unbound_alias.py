from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("unbound-alias", Severity.ERROR, Scope.OP)
def unbound_alias(op: Op, registry: Registry) -> Iterator[Finding]:
    """A result's alias set belongs to no argument.

    `Tensor(a)` on a result says that it shares memory with the argument marked `a`. With no such
    argument, autograd and compilers cannot tell what the result is a view of. A bare `!` makes a
    new set each time, so on a result it never names an argument.

    Wrong:

    ```yaml
    - func: flat(Tensor self) -> Tensor(a)
    ```

    Right:

    ```yaml
    - func: flat(Tensor(a) self) -> Tensor(a)
    ```
    """
    for result in op.schema.returns:
        if not result.aliases:
            continue
        sets = result.alias_sets
        if unbound := [name for name in sorted(sets) if not _is_bound(name, op)]:
            message = f"returns `{result.type}`, but no argument is in the set `{unbound[0]}`"
            advice = "mark the argument that it aliases, or drop the annotation"
        elif not sets:
            message = f"returns `{result.type}`, whose bare `!` names no argument"
            advice = "write `Tensor(a!)` on both the argument and the result"
        else:
            continue
        yield Finding(op, None, message, advice=advice, span=op.span_of(result))


def _is_bound(name: str, op: Op) -> bool:
    annotated = (argument for argument in op.schema.arguments if argument.aliases)
    return name == "*" or any(name in argument.alias_sets for argument in annotated)
