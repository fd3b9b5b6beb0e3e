from collections.abc import Iterator

from opgen.checks.problems import reported
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry


@rule("invalid-yaml", Severity.ERROR, Scope.REGISTRY)
def invalid_yaml(registry: Registry) -> Iterator[Finding]:
    """A file is not YAML, or a value in it has the wrong type.

    Most YAML loaders keep the last of two equal keys and say nothing, so a repeated key is
    reported too. A broken entry is left out, and the rest of its file is still checked.

    Wrong:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispatch: negate_cpu
    ```

    Right:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispatch:
        CPU: negate_cpu
    ```
    """
    return reported(registry.problems, "invalid-yaml")
