from collections.abc import Iterator, Mapping

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.forms import plain_overload
from opgen.schema.model import Argument, Schema
from opgen.schema.variants import VariantError, derive
from opgen.sources.op import Op
from opgen.sources.registry import Registry, is_decomposed


@rule("missing-variant", Severity.WARNING, Scope.REGISTRY)
def missing_variant(registry: Registry) -> Iterator[Finding]:
    """A YAML entry writes an argument other than `self` or `out`, and has no functional form.

    Compilers work on graphs without writes. They replace such a call by its functional form,
    which returns the op's results and then the new value of each written argument. In PyTorch's
    own file the rule is silent wherever torchgen would not generate that form.

    Wrong:

    ```yaml
    - func: tally(Tensor self, Tensor(a!) counts) -> Tensor
    ```

    Right:

    ```yaml
    - func: tally(Tensor self, Tensor(a!) counts) -> Tensor
      autogen: tally.functional
    ```
    """
    judged: set[Op] = set()
    for op in registry.ops:
        may_write = op.entry and op.literal and "!" in op.literal.value
        if may_write and op not in judged and _side_writes(op.schema):
            forms = {form: form.schema for form in registry.forms(op) if not form.derived_from}
            judged.update(forms)
            if found := functional_item(registry, forms):
                name = _side_writes(found[0].schema)[0].name
                yield Finding(found[0], name, f"writes `{name}` and has no functional form")


def functional_item(registry: Registry, forms: Mapping[Op, Schema]) -> tuple[Op, str] | None:
    """The entry and the `autogen` item that would give these declared forms a functional one.

    None if they have one or can have none. The schemas may be repairs that are not yet written.
    """
    writers = [op for op, schema in forms.items() if any(not a.is_out for a in schema.written)]
    if not writers or not all(schema.written for schema in forms.values()):
        return None
    op = min(writers, key=lambda op: _preference(forms[op]))
    if not (op.entry and op.entry.takes_autogen):
        return None
    schema = forms[op]
    derived = [
        v for form, new in forms.items() for item in form.autogen if (v := _derived(item, new))
    ]
    if any(not variant.written for variant in derived):
        return None
    has_out = any(other.outs for other in (*forms.values(), *derived))
    if op.entry.torchgen and (is_decomposed(forms) or not has_out):
        return None
    item = _torchgen_name(schema) if op.entry.torchgen else _name(schema)
    return (op, item) if _derived(item, schema) and not registry.named(op, item) else None


def _derived(item: str, source: Schema) -> Schema | None:
    try:
        return derive(item, source)
    except VariantError:
        return None


def _side_writes(schema: Schema) -> list[Argument]:
    return [
        a
        for a in schema.arguments
        if not a.keyword_only and a.name not in ("self", "out") and a.is_written
    ]


def _preference(schema: Schema) -> tuple[bool, bool, bool]:
    """A sort key for which form gets the item: the plain one, or else the in-place one."""
    return not _side_writes(schema), bool(schema.outs), schema.is_inplace


def _name(schema: Schema) -> str:
    overload = plain_overload(schema) if schema.outs else schema.overload
    return f"{schema.base_name}.{overload}{'_' if overload else ''}functional"


def _torchgen_name(schema: Schema) -> str:
    name = (
        schema.base_name if schema.is_inplace or schema.outs else f"{schema.base_name}_functional"
    )
    return f"{name}.{schema.overload}" if schema.overload else name
