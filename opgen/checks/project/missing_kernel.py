from collections.abc import Iterator
from dataclasses import replace

from opgen.checks.project.lookup import KernelUse, kernel_uses
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.registry import Registry


@rule("missing-kernel", Severity.ERROR, Scope.REGISTRY)
def missing_kernel(registry: Registry) -> Iterator[Finding]:
    """A kernel of a project's op is absent, is still a stub, or is defined twice.

    A call of the op would fail. Every op needs its NumPy reference, and whatever else `dispatch`
    names. `opgen generate` writes stubs for those that are absent. A stub that `dispatch` does not
    ask for is only a warning: fill it in or delete it. Where two ops come to one kernel name by
    convention, as `max.dim` and `max_dim` do, one of them must name its own.

    Wrong:

    ```yaml
    - func: twice(Tensor self) -> Tensor
      dispatch:
        CPU: twice_cpu
    ```

    ```python
    def twice_cpu(self):
        raise NotImplementedError
    ```

    Right:

    ```python
    def twice_cpu(self):
        return self + self
    ```
    """
    for use in kernel_uses(registry):
        if use.definition and use.definition.is_stub:
            yield _still_a_stub(use)
        elif use.fault:
            advice = "`opgen generate` writes a stub for a plain name that nothing defines"
            message = f"has no {use.role}: {use.fault}"
            yield Finding(use.op, None, message, advice=advice if use.is_absent else None)


def _still_a_stub(use: KernelUse) -> Finding:
    message = f"has only a stub for its {use.role}, `{use.name}` in {use.place}"
    found = Finding(use.op, None, message, advice="fill it in")
    if use.is_required:
        return found
    severity = Severity.WARNING if use.op.dispatch else Severity.ERROR
    return replace(found, advice="fill it in, or delete it", severity=severity)
