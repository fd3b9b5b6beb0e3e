from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.model import Argument, Named
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("no-effect", Severity.WARNING, Scope.OP)
def no_effect(op: Op, registry: Registry) -> Iterator[Finding]:
    """An op returns nothing, takes tensors and writes none, so a compiler may delete the call.

    Nearly always the kernel writes an argument, and the schema leaves out its `!`. The op then
    works eagerly and does nothing under `torch.compile`. An op that only prints, asserts or
    communicates is the exception: waive the rule for it.

    Wrong:

    ```cpp
    TORCH_LIBRARY(demo, m) {
      m.def("scale(Tensor x, Tensor out) -> ()");
    }
    ```

    Right:

    ```cpp
    TORCH_LIBRARY(demo, m) {
      m.def("scale(Tensor x, Tensor(a!) out) -> ()");
    }
    ```
    """
    schema = op.schema
    if schema.varreturns or not all(map(_is_none, schema.returns)):
        return
    if any(a.is_tensor for a in schema.arguments) and not any(a.is_tensor for a in schema.written):
        message = "returns nothing and writes no argument, so a compiler may delete the call"
        advice = "mark each argument that the kernel writes, as in `Tensor(a!)`"
        if op.decorator:
            advice = "name each argument that the function writes in mutates_args"
        yield Finding(op, None, message, advice=advice)


def _is_none(result: Argument) -> bool:
    return isinstance(result.type, Named) and result.type.name in ("None", "NoneType")
