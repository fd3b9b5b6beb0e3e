"""Count how many of a source tree's declared writes `likely-mutation` would find without the `!`.

A library's own marks are labels that nobody made for opgen. A few mark an argument that is never
written, or whose kernel is in another repository, so all of them is more than can be reached.

    python benchmarks/static_recall.py TREE... [--misses]
"""

import argparse
from pathlib import Path

from opgen.sources.cpp.analysis import Analysis
from opgen.sources.cpp.writes import kernel_writes
from opgen.sources.op import Op
from opgen.sources.registry import Registry, read_registry
from opgen.sources.tracing import traces_of


def found_writes(registry: Registry) -> set[tuple[Op, str]]:
    """Neither tracer looks at the marks of the op that it is given."""
    analysis = Analysis.of(registry)
    writes = list(traces_of(registry).writes)
    for op in registry.ops:
        for kernel in analysis.kernels(op) if op.literal else ():
            writes += kernel_writes(analysis, op, kernel, op.schema.arguments)
    return {(write.op, write.argument) for write in writes}


def report(tree: Path, show_misses: bool) -> None:
    registry = read_registry([tree])
    found = {(op.name, argument) for op, argument in found_writes(registry)}
    declared: dict[str, dict[tuple[str, str], Op]] = {"C++": {}, "Python": {}}
    for op in registry.ops:
        if (span := op.span()) and not op.entry:
            marks = declared["Python" if span.file.path.suffix == ".py" else "C++"]
            marks |= {(op.name, a.name): op for a in op.schema.arguments if a.is_written}
    for language, marks in declared.items():
        if marks:
            print(f"{tree}: {len(found & marks.keys())} of {len(marks)} declared in {language}")
        for name, argument in sorted(marks.keys() - found) if show_misses else ():
            print(f"  {name} {argument}  {marks[name, argument].span()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trees", nargs="+", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the writes that are not found")
    options = parser.parse_args()
    for tree in options.trees:
        report(tree, options.misses)


if __name__ == "__main__":
    main()
