from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("wrong-return", Severity.ERROR, Scope.RUN, Kind.RETURNS_OTHER)
def wrong_return(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A result that is declared to be a written argument is another tensor.

    `-> Tensor(a!)` says that the result is the argument `Tensor(a!)`. A compiler replaces one with
    the other, so a later write to the result reaches the argument when compiled and not when run
    eagerly.

    Wrong:

    ```yaml
    - func: double_(Tensor(a!) self) -> Tensor(a!)
    ```

    ```python
    def double__cpu(self):
        self *= 2
        return self.copy()
    ```

    Right:

    ```python
    def double__cpu(self):
        self *= 2
        return self
    ```
    """
    for name, evidence in seen.of(Kind.RETURNS_OTHER):
        message = f"is declared to return `{name}`, and returns another tensor"
        yield Finding(op, name, message, evidence, advice=f"return `{name}` itself")
