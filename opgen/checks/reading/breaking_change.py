from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.compatibility import breaks
from opgen.schema.model import Default, Schema
from opgen.sources.op import Op

if TYPE_CHECKING:
    from opgen.sources.comparison import Counterpart


@rule("breaking-change", Severity.ERROR, Scope.HISTORY)
def breaking_change(pair: Counterpart) -> Iterator[Finding]:
    """A call or a saved program that was valid no longer is, or changes its meaning.

    `--against` names the earlier declarations. These break: an op or an argument that is removed
    or renamed, an argument that is inserted before an old one or has no default, a changed
    default, a narrower type, a new write, and other results. These do not: a new op, a new last
    argument with a default, and a wider type, such as `SymInt` for `int`.

    Wrong:

    ```yaml
    # old.yaml
    - func: blend(Tensor self, Tensor other, float weight=0.5) -> Tensor
    ```

    ```yaml
    # new.yaml
    - func: blend(Tensor self, Tensor other, bool clamp=False, float weight=0.5) -> Tensor
    ```

    ```console
    $ opgen lint --static new.yaml --against old.yaml
    ```

    Right:

    ```yaml
    # new.yaml
    - func: blend(Tensor self, Tensor other, float weight=0.5, bool clamp=False) -> Tensor
    ```

    ```console
    $ opgen lint --static new.yaml --against old.yaml
    ```
    """
    notes: tuple[str, ...] = (f"in {pair.label}: {pair.old.schema}",)
    if not pair.new:
        message = f"`{pair.old.schema.full_name}` is no longer declared"
        if pair.successor:
            notes += (f"it may have been renamed to `{pair.successor.schema.full_name}`",)
        elif pair.place and pair.place.text:
            notes += ("it came after the op that is shown",)
        yield Finding(None, None, message, span=pair.place, about=pair.name, notes=notes)
        return
    for argument, message in breaks(pair.old.schema, _with_defaults(pair.new, pair.old.schema)):
        yield Finding(pair.new, argument, message, notes=notes)


def _with_defaults(op: Op, old: Schema) -> Schema:
    """The op's schema, in which each default that is computed is taken to be as it was."""
    unstated = op.decorator.unstated_defaults if op.decorator else ()
    earlier = {argument.name: argument.default for argument in old.arguments}
    arguments = (
        replace(a, default=earlier.get(a.name) or Default("None", None))
        if a.name in unstated
        else a
        for a in op.schema.arguments
    )
    return replace(op.schema, arguments=tuple(arguments))
