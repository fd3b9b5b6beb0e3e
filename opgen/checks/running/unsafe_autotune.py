from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("unsafe-autotune", Severity.ERROR, Scope.RUN, Kind.AUTOTUNES_UNSAFELY)
def unsafe_autotune(op: Op, seen: OpResult) -> Iterator[Finding]:
    """Autotuning a Triton kernel changes the op's result.

    To time a kernel, Triton runs it many times on the caller's tensors. One that works in place or
    accumulates is then wrong in the first call with each key, and right in a test that has warmed
    up. A result that depends on which configuration wins is reported too. It needs
    `--device emulated`.

    Wrong:

    ```python
    # ops.py
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2)], key=[])
    @triton.jit
    def kernel(x):
        tl.store(x, tl.load(x) + 1)

    def increment(x):
        assert x.numel() > 0
        kernel[(1,)](x)
    ```

    ```console
    $ opgen lint --function ops.py:increment --device emulated --select unsafe-autotune
    ```

    Right:

    ```python
    # ops.py
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({}, num_warps=n) for n in (1, 2)], key=[], restore_value=["x"])
    @triton.jit
    def kernel(x):
        tl.store(x, tl.load(x) + 1)

    def increment(x):
        assert x.numel() > 0
        kernel[(1,)](x)
    ```

    ```console
    $ opgen lint --function ops.py:increment --device emulated --select unsafe-autotune
    ```
    """
    for _, evidence in list(seen.of(Kind.AUTOTUNES_UNSAFELY))[:1]:
        advice = "list what the kernel updates in `restore_value` or `reset_to_zero`, "
        advice += "and keep only configurations that give the same result"
        yield Finding(op, None, "has a result that autotuning changes", evidence, advice=advice)
