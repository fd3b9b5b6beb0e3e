from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Site
from opgen.sources.registry import Registry
from opgen.sources.text import Span


class _Declaration(NamedTuple):
    span: Span
    site: Site
    in_code: bool = False


@rule("duplicate-op", Severity.ERROR, Scope.REGISTRY)
def duplicate_op(registry: Registry) -> Iterator[Finding]:
    """An op's name and overload are declared twice.

    The dispatcher refuses the second when the library is loaded. A name may repeat where only
    one declaration is ever built: in another section or version range of a backend's file,
    another preprocessor branch, or another block of Python. Two C++ or Python files may go into
    separate builds, so a repeat across them is a warning.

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
        span, site, in_code = declaration
        others = earlier[name, site.library, site.scope]
        clashes = (other for other in reversed(others) if other.site.shares_a_version(site))
        if first := next(clashes, None):
            same_file = first.span.file is span.file
            line, _ = first.span.file.position(first.span.start)
            place = f"on line {line}" if same_file else f"at {first.span.file.path}:{line}"
            certain = same_file or not (in_code or first.in_code)
            message = f"`{name.rpartition('::')[2]}` is declared already, {place}"
            severity = Severity.ERROR if certain else Severity.WARNING
            yield Finding(None, None, message, span=span, severity=severity, about=name)
        others.append(declaration)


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
                found.append((op.name, _Declaration(op.literal.span(), op.site, op.entry is None)))
        yield from sorted(found, key=lambda item: item[1].span.start)
    for op in registry.derived:
        if op.derived_from and (entry := op.derived_from.entry):
            yield op.name, _Declaration(entry.span(entry.table.values["autogen"]), op.site)
