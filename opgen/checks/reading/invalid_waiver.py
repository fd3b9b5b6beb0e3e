from collections.abc import Iterator

from opgen.checks.problems import reported
from opgen.checks.rule import Finding, Scope, Severity, all_rules, rule
from opgen.sources.spelling import did_you_mean
from opgen.sources.waivers import Waivers


@rule("invalid-waiver", Severity.ERROR, Scope.WAIVERS)
def invalid_waiver(waivers: Waivers) -> Iterator[Finding]:
    """A waiver has no reason, names no rule, or is not next to a declaration.

    Such a waiver does not count. The reason is what lets the next reader decide whether the
    waiver still holds.

    Wrong:

    ```yaml
    # opgen: ignore[no-effect]
    - func: show(Tensor self) -> ()
    ```

    Right:

    ```yaml
    # opgen: ignore[no-effect] it only prints
    - func: show(Tensor self) -> ()
    ```
    """
    yield from reported(waivers.problems, "invalid-waiver")
    for waiver in waivers.waivers:
        if waiver.rule not in all_rules():
            message = f"there is no rule `{waiver.rule}`{did_you_mean(waiver.rule, all_rules())}"
            yield Finding(None, None, message, span=waiver.span, about=waiver.op)
