from collections.abc import Iterator

from opgen.checks.excuses import excuse
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.corrections import alias_correction
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("undeclared-alias", Severity.ERROR, Scope.RUN, Kind.ALIASES)
def undeclared_alias(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A result shares memory with an argument, another result or an earlier call's result.

    The schema promises a fresh tensor, so callers write to it, and compilers reuse its buffer.
    Either changes the other tensor too. On a CompositeImplicit op this is a warning: compilers see
    its parts instead, whose schemas hold.

    In aten and in a project's registry, the repair is the annotation. `torch.compile` refuses any
    other op whose result has one, so there the kernel must return a clone.

    Wrong:

    ```yaml
    - func: flat(Tensor self) -> Tensor
    ```

    ```python
    def flat_cpu(self):
        return self.ravel()
    ```

    Right:

    ```yaml
    - func: flat(Tensor(a) self) -> Tensor(a)
    ```
    """
    severity = Severity.WARNING if seen.composite else None
    for name, evidence in seen.of(Kind.ALIASES):
        if not name:
            message = "returns a tensor that is declared fresh, and shares memory with a result"
            yield Finding(op, None, message, evidence, advice="return a copy", severity=severity)
            continue
        fixed, advice = alias_correction(op, name, evidence.results[0])
        message = f"returns an alias of `{name}`, which its schema does not declare"
        message += excuse("undeclared-alias", op, seen)
        yield Finding(op, name, message, evidence, fixed, advice, severity=severity)
