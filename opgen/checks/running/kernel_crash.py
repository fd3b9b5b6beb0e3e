from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import gravest
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op

_KINDS = (Kind.CRASHES, Kind.HANGS, Kind.EXHAUSTS_MEMORY)


@rule("kernel-crash", Severity.ERROR, Scope.RUN, *_KINDS)
def kernel_crash(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel crashed, hung or ran out of memory.

    A kernel should refuse bad input with an exception. A crash or a hang is an error on a
    well-formed call, and a warning on any other or if a new process does not repeat it. A call may
    take `--timeout` seconds and 1 GiB. To need more memory on a small input is a warning. A large
    input on which the kernel is merely slow or greedy is named in a note.

    Wrong:

    ```yaml
    - func: checked(Tensor self) -> Tensor
    ```

    ```python
    import os

    def checked_cpu(self):
        if self.size == 0:
            os.abort()
        return self.copy()
    ```

    Right:

    ```python
    def checked_cpu(self):
        if self.size == 0:
            raise ValueError("self is empty")
        return self.copy()
    ```
    """
    yield from gravest(
        Finding(op, None, evidence.detail.removeprefix("the process "), evidence)
        for kind in _KINDS
        for _, evidence in seen.of(kind)
    )
