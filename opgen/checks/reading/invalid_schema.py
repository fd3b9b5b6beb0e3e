from collections.abc import Iterator

from opgen.checks.problems import reported
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry


@rule("invalid-schema", Severity.ERROR, Scope.REGISTRY)
def invalid_schema(registry: Registry) -> Iterator[Finding]:
    """A schema does not parse.

    The grammar is that of PyTorch's runtime, which refuses such a schema only when the library
    is built and loaded. Its types are not those of C++ or Python: `float` is a double, and `int`
    has 64 bits.

    Wrong:

    ```yaml
    - func: scale(Tensor self, double factor, bool exact=true) -> Tensor
    ```

    Right:

    ```yaml
    - func: scale(Tensor self, float factor, bool exact=True) -> Tensor
    ```
    """
    return reported(registry.problems, "invalid-schema")
