from collections.abc import Iterator

from opgen.checks.problems import reported
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry


@rule("unknown-op", Severity.WARNING, Scope.REGISTRY)
def unknown_op(registry: Registry) -> Iterator[Finding]:
    """A bare name is not an op of the installed torch.

    A backend that lists ops by name registers nothing for a misspelt one, or fails to build.
    Names are looked up in the `native_functions.yaml` that torch ships, generated variants
    included. It is a warning because the file may be written for another release.

    Wrong:

    ```yaml
    # functions.yaml
    - op: add.outt
    ```

    ```console
    $ opgen lint --static functions.yaml
    ```

    Right:

    ```yaml
    # functions.yaml
    - op: add.out
    ```

    ```console
    $ opgen lint --static functions.yaml
    ```
    """
    return reported(registry.problems, "unknown-op")
