from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.waivers import Waivers


@rule("unused-waiver", Severity.WARNING, Scope.WAIVERS)
def unused_waiver(waivers: Waivers) -> Iterator[Finding]:
    """A waiver has no finding to waive.

    Left in place, it would hide the fault if it came back. A waiver is reported only by a run
    that applied its rule to its op, so `--static` never reports one for a rule that runs kernels.

    Wrong:

    ```yaml
    # opgen: ignore[no-effect] it only prints
    - func: show(Tensor self) -> Tensor
    ```

    Right:

    ```yaml
    - func: show(Tensor self) -> Tensor
    ```
    """
    for waiver in waivers.idle:
        message = f"the waiver of `{waiver.rule}` is unused"
        yield Finding(None, waiver.argument, message, span=waiver.span, about=waiver.op)
