from collections.abc import Iterator, Sequence

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.forms import inputs, plain_overload
from opgen.schema.model import Argument, Schema, annotated
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("inconsistent-forms", Severity.WARNING, Scope.OP)
def inconsistent_forms(op: Op, registry: Registry) -> Iterator[Finding]:
    """The plain, in-place and out= forms of one op disagree about an argument.

    Compilers swap one form for another and pass the same arguments. So the forms must agree on
    each argument's type, on its default, on whether it is written, and on its name if it is passed
    by keyword. The in-place or out= form is the one reported.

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
    if not (schema.is_inplace or schema.outs):
        return
    own = inputs(schema)
    for model in _models(op, own, registry):
        pairs = _disagreements(schema, own, model)
        if not pairs:
            return
        if _is_paired(op, model, registry):
            for argument, other in pairs:
                message = f"has `{argument}`, where `{model.schema.full_name}` has `{other}`"
                yield Finding(op, argument.name, message)
            return


def _models(op: Op, own: Sequence[Argument], registry: Registry) -> Iterator[Op]:
    """The plain, and then the in-place, forms whose arguments correspond to these."""
    inplace = []
    for other in _candidates(op, registry):
        schema = other.schema
        if other is op or other.derived_from or schema.name.endswith("_functional"):
            continue
        if _correspond(own, schema.arguments) and other.site.shares_a_version(op.site):
            if not schema.is_inplace:
                yield other
            elif not op.schema.is_inplace:
                inplace.append(other)
    yield from inplace


def _correspond(own: Sequence[Argument], others: Sequence[Argument]) -> bool:
    """Whether each argument has its counterpart's name, or is a keyword of the same type."""
    return len(own) == len(others) and all(
        left.name == right.name or (left.keyword_only and left.type == right.type)
        for left, right in zip(own, others, strict=True)
    )


def _candidates(op: Op, registry: Registry) -> Iterator[Op]:
    """The ops that may be the plain form. Those with its overload name come first."""
    yield from registry.with_overload(op, plain_overload(op.schema))
    yield from registry.forms(op)


def _disagreements(
    schema: Schema, own: Sequence[Argument], model: Op
) -> list[tuple[Argument, Argument]]:
    has_destination = schema.is_inplace or model.schema.is_inplace
    pairs = []
    for position, (left, right) in enumerate(zip(own, model.schema.arguments, strict=True)):
        defaults = {argument.default.value for argument in (left, right) if argument.default}
        if left.name != right.name or len(defaults) > 1:
            differs = True
        elif left.type is right.type:
            differs = False
        elif annotated(left.type, None) != annotated(right.type, None):
            differs = True
        elif has_destination and position == 0:
            differs = False
        else:
            is_twin = _returns_writes(model.schema, schema)
            differs = left.is_written != right.is_written and not is_twin
        if differs:
            pairs.append((left, right))
    return pairs


def _is_paired(op: Op, model: Op, registry: Registry) -> bool:
    """Whether the two are meant as forms of one op, and not as overloads with other types."""
    forms = registry.forms(op)
    is_namesake = model.schema.overload == plain_overload(op.schema)
    lacks_plain = all(form.schema.outs or form.schema.is_inplace for form in forms)
    return model in forms or (is_namesake and lacks_plain)


def _returns_writes(model: Schema, schema: Schema) -> bool:
    """Whether `model` is a functional form, with a result for each write of `schema`."""
    own_results = [result for result in schema.returns if not result.is_written]
    return not model.written and len(model.returns) >= len(schema.written) + len(own_results)
