from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.contents import Problem
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.yaml.autocast import autocast_policy


@rule("invalid-autocast", Severity.ERROR, Scope.OP)
def invalid_autocast(op: Op, registry: Registry) -> Iterator[Finding]:
    """`autocast` is not one of `promote`, `float32`, `low` and `none`.

    The key says what a generated op's tensors are cast to under `torch.autocast`. `low` is the
    region's own dtype, which may be bfloat16 or float16.

    Wrong:

    ```yaml
    - func: project(Tensor self, Tensor weight) -> Tensor
      autocast: bfloat16
    ```

    Right:

    ```yaml
    - func: project(Tensor self, Tensor weight) -> Tensor
      autocast: low
    ```
    """
    if registry.project and isinstance(problem := autocast_policy(op), Problem):
        yield Finding(None, None, problem.message, span=problem.span, about=op.name)
