from collections.abc import Iterator
from functools import cache

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry
from opgen.sources.spelling import near_miss


@rule("unknown-key", Severity.ERROR, Scope.REGISTRY)
def unknown_key(registry: Registry) -> Iterator[Finding]:
    """A key is a near miss of a known one.

    A misspelt `dispatch` or `autogen` is passed over, and the op loses its kernel or its variants.
    A key that is far from every known one is taken for a vendor's and left alone, as is any key
    of the file's own dialect.

    Wrong:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispach:
        CPU: negate_cpu
    ```

    Right:

    ```yaml
    - func: negate(Tensor self) -> Tensor
      dispatch:
        CPU: negate_cpu
    ```
    """
    meant_by = cache(near_miss)
    for entry in registry.entries:
        for table, known in entry.mappings():
            for key, node in table.keys.items():
                if key not in known and (meant := meant_by(key, known)):
                    message = f"unknown key `{key}`; did you mean `{meant}`?"
                    yield Finding(None, None, message, span=entry.span(node), about=entry.name)
