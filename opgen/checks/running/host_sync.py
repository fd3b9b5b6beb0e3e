from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("host-sync", Severity.WARNING, Scope.RUN, Kind.SYNCHRONIZES, opt_in=True)
def host_sync(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The op waits for the device, so a CUDA graph cannot capture it.

    `.item()`, a copy to the CPU and a shape that depends on the data all wait, and keep the host
    from running ahead. Many ops have to, so this runs only with `--extend-select host-sync`. It
    needs `--device emulated`.

    Wrong:

    ```python
    # ops.py
    def scaled(x):
        return x / x.abs().max().item()
    ```

    ```console
    $ opgen lint --function ops.py:scaled --device emulated --select host-sync
    ```

    Right:

    ```python
    # ops.py
    def scaled(x):
        return x / x.abs().max()
    ```

    ```console
    $ opgen lint --function ops.py:scaled --device emulated --select host-sync
    ```
    """
    for _, evidence in list(seen.of(Kind.SYNCHRONIZES))[:1]:
        advice = "keep the value on the device, or have the caller pass it"
        yield Finding(op, None, "waits for the device", evidence, advice=advice)
