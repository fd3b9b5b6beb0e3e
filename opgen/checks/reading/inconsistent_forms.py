from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.forms import inputs
from opgen.schema.model import Argument, Schema, annotated
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("inconsistent-forms", Severity.WARNING, Scope.OP)
def inconsistent_forms(op: Op, registry: Registry) -> Iterator[Finding]:
    """The plain, in-place and out= forms of one op disagree about an argument.

    Compilers swap one form for another and pass the same arguments. So the forms must agree on
    each argument's type, on its default, and on whether it is written. The in-place or out= form
    is the one reported.

    Wrong:

    ```yaml
    - func: leaky(Tensor self, float slope=0.01) -> Tensor
    - func: leaky_(Tensor(a!) self, float slope=0.1) -> Tensor(a!)
    ```

    Right:

    ```yaml
    - func: leaky(Tensor self, float slope=0.01) -> Tensor
    - func: leaky_(Tensor(a!) self, float slope=0.01) -> Tensor(a!)
    ```
    """
    schema = op.schema
    if not (schema.is_inplace or schema.outs) or not (model := _model(op, registry)):
        return
    for position, (own, other) in enumerate(zip(inputs(schema), inputs(model), strict=True)):
        is_destination = position == 0 and (schema.is_inplace or model.is_inplace)
        writes_differ = own.is_written != other.is_written and not is_destination
        if _differ(own, other) or (writes_differ and not _returns_writes(model, schema)):
            message = f"has `{own}`, where `{model.full_name}` has `{other}`"
            yield Finding(op, own.name, message)


def _model(op: Op, registry: Registry) -> Schema | None:
    """The form that `op` should agree with: one of equal types, or else one named as its pair."""
    names = [argument.name for argument in inputs(op.schema)]
    candidates = [
        other
        for other in registry.family(op)
        if not (
            other.derived_from or other.schema.outs or other.schema.name.endswith("_functional")
        )
        and not (other.schema.is_inplace and op.schema.is_inplace)
        and other.site.shares_a_version(op.site)
        and [argument.name for argument in inputs(other.schema)] == names
    ]
    if not candidates:
        return None
    forms = registry.forms(op)
    paired = [other for other in candidates if other in forms] or [
        other
        for other in candidates
        if other.schema.overload == op.schema.overload.removesuffix("out").rstrip("_")
        and not any(
            form.schema.is_inplace == op.schema.is_inplace and form is not other
            for form in registry.forms(other)
        )
    ]
    ranked = sorted(paired, key=lambda other: (not other.schema.written, other.schema.is_inplace))
    plain = [other for other in ranked if not other.schema.is_inplace]
    return (plain or ranked)[0].schema if ranked else None


def _differ(own: Argument, other: Argument) -> bool:
    if annotated(own.type, None) != annotated(other.type, None):
        return True
    return bool(own.default and other.default and own.default.value != other.default.value)


def _returns_writes(model: Schema, schema: Schema) -> bool:
    """A functional form has a result for each argument that the others write."""
    own_results = [result for result in schema.returns if not result.is_written]
    return not model.written and len(model.returns) >= len(schema.written) + len(own_results)
