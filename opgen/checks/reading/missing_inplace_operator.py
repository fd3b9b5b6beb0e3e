from collections.abc import Iterator
from dataclasses import replace

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.model import AUGMENTED_OPERATORS, Schema
from opgen.schema.variants import VariantError, derive, inplace_name
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("missing-inplace-operator", Severity.WARNING, Scope.OP)
def missing_inplace_operator(op: Op, registry: Registry) -> Iterator[Finding]:
    """An operator such as `__or__` is declared, and its augmented form `__ior__` is not.

    Python then runs `x |= y` as `x = x | y`. That makes a new tensor, so a view of `x`, or any
    other name for it, keeps the old values, and nothing fails.

    Wrong:

    ```yaml
    - func: __or__.Tensor(Tensor self, Tensor other) -> Tensor
    ```

    Right:

    ```yaml
    - func: __or__.Tensor(Tensor self, Tensor other) -> Tensor
      autogen: __ior__.Tensor
    ```
    """
    augmented = None if registry.is_partial else augmented_form(op.schema)
    if not augmented or any(form.schema.is_inplace for form in registry.forms(op)):
        return
    if not registry.named(op, augmented.full_name):
        message = f"has no `{augmented.full_name}`, so augmented assignment does not act in place"
        yield Finding(op, None, message, fix=str(augmented))


def augmented_form(schema: Schema) -> Schema | None:
    name = schema.name
    if name != f"__{name[2:-2]}__" or name[2:-2] not in AUGMENTED_OPERATORS or schema.written:
        return None
    try:
        return derive(replace(schema, name=inplace_name(schema)).full_name, schema)
    except VariantError:
        return None
