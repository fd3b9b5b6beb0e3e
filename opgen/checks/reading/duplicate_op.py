from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.schema.compatibility import breaks
from opgen.schema.model import Schema
from opgen.sources.op import BuildSite
from opgen.sources.registry import Registry
from opgen.sources.text import Span

# How many of the latest declarations of one name a further one is compared with.
_COMPARED = 64


class _Declaration(NamedTuple):
    span: Span
    site: BuildSite
    in_code: bool = False
    schema: Schema | None = None


@rule("duplicate-op", Severity.ERROR, Scope.REGISTRY)
def duplicate_op(registry: Registry) -> Iterator[Finding]:
    """An op's name and overload are declared twice.

    The dispatcher refuses the second when the library is loaded. A name may repeat where only
    one declaration is ever built: in another section or version range of a backend's file,
    another preprocessor branch, or another block of Python. Two C++ or Python files may go into
    separate builds, so a repeat across them is a warning, and only if the two schemas disagree.

    Wrong:

    ```yaml
    - func: shift(Tensor self, Tensor amount) -> Tensor
    - func: shift(Tensor self, int amount) -> Tensor
    ```

    Right:

    ```yaml
    - func: shift.Tensor(Tensor self, Tensor amount) -> Tensor
    - func: shift.int(Tensor self, int amount) -> Tensor
    ```
    """
    earlier: defaultdict[tuple[str, str, str], list[_Declaration]] = defaultdict(list)
    for name, declaration in _repeated(registry):
        span, site = declaration.span, declaration.site
        others = earlier[name, site.library, site.scope]
        rivals = [other for other in others if other.site.shares_a_version(site)]
        headline = f"`{name.rpartition('::')[2]}` is declared already"
        clashes = [rival for rival in rivals if _are_built_together(rival, declaration)]
        if clashes:
            message = f"{headline}, {_place(clashes[-1].span, span)}"
            yield Finding(None, None, message, span=span, about=name)
        elif rivals and not any(_agree(rival, declaration) for rival in rivals):
            message = f"{headline} with another schema, {_place(rivals[0].span, span)}"
            notes = (f"there: {rivals[0].schema}",)
            yield Finding(
                None, None, message, span=span, severity=Severity.WARNING, about=name, notes=notes
            )
        others.append(declaration)
        del others[1:-_COMPARED]


def _are_built_together(one: _Declaration, other: _Declaration) -> bool:
    return one.span.file is other.span.file or not (one.in_code or other.in_code)


def _agree(one: _Declaration, other: _Declaration) -> bool:
    """Whether no caller could tell the two apart. Spelling and alias letters do not count."""
    if not (one.schema and other.schema):
        return True
    return not any(breaks(one.schema, other.schema)) and not any(breaks(other.schema, one.schema))


def _place(first: Span, second: Span) -> str:
    line, _ = first.file.position(first.start)
    return f"on line {line}" if first.file is second.file else f"at {first.file.path}:{line}"


def _repeated(registry: Registry) -> Iterator[tuple[str, _Declaration]]:
    """Every declaration of the names that occur more than once, in the order of the files."""
    counts = Counter(op.name for op in registry.derived)
    for contents in registry.files:
        counts.update([*(op.name for op in contents.ops), *(bare.name for bare in contents.names)])
    if counts.total() == len(counts):
        return
    for contents in registry.files:
        found = [(n.name, _Declaration(n.span, n.site)) for n in contents.names]
        for op in contents.ops:
            if op.literal and counts[op.name] > 1:
                declaration = _Declaration(op.literal.span(), op.site, not op.entry, op.schema)
                found.append((op.name, declaration))
        yield from sorted(found, key=lambda item: item[1].span.start)
    for op in registry.derived:
        if op.derived_from and (entry := op.derived_from.entry):
            yield op.name, _Declaration(entry.span(entry.table.values["autogen"]), op.site)
