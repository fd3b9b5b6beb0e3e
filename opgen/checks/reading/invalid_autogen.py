from collections.abc import Iterator

from opgen.checks.problems import reported
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry


@rule("invalid-autogen", Severity.ERROR, Scope.REGISTRY)
def invalid_autogen(registry: Registry) -> Iterator[Finding]:
    """`autogen` names a variant that cannot be derived.

    A variant shares its op's name, and must differ from it: an op that writes nothing is
    functional already, and a view has no variants. The message lists what the op can have.

    Wrong:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      autogen: negate.functional
    ```

    Right:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      autogen: negate.out
    ```
    """
    return reported(registry.problems, "invalid-autogen")
