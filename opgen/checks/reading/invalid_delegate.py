from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry, are_forms
from opgen.sources.spelling import did_you_mean


@rule("invalid-delegate", Severity.ERROR, Scope.OP)
def invalid_delegate(op: Op, registry: Registry) -> Iterator[Finding]:
    """`structured_delegate` does not name this op's structured out= form.

    An entry that delegates has no kernel of its own. It gets one only from an out= form with the
    same arguments and `structured: True`.

    Wrong:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      structured_delegate: negate.out
    - func: negate.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
    ```

    Right:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      structured_delegate: negate.out
    - func: negate.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
      structured: True
    ```
    """
    for word in op.entry.words("structured_delegate")[:1] if op.entry else ():
        if fault := _fault(op, word.text.removeprefix(f"{op.namespace}::"), registry):
            yield Finding(op, None, f"delegates to `{word.text}`, {fault}", span=word.span)


def _fault(op: Op, name: str, registry: Registry) -> str | None:
    targets = registry.named(op, name)
    if not targets:
        if any(problem.op and problem.op.endswith(name) for problem in registry.problems):
            return None  # It is declared, and could not be read.
        outs = [form.schema.full_name for form in registry.forms(op) if form.schema.outs]
        return f"which is not declared as a form of it{did_you_mean(name, outs)}"
    if not any(target.schema.outs for target in targets):
        return "which is not an out= form"
    if not any(target.entry and target.entry.flag("structured") for target in targets):
        return "which is not marked `structured: True`"
    if not any(are_forms(op, target) for target in targets):
        return "which takes other arguments"
    return None
