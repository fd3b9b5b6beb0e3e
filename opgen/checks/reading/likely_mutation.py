from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.corrections import with_write
from opgen.sources.registry import Registry
from opgen.sources.tracing import traced_writes


@rule("likely-mutation", Severity.WARNING, Scope.REGISTRY)
def likely_mutation(registry: Registry) -> Iterator[Finding]:
    """The kernel's source writes an argument that its schema declares read-only.

    A compiler takes the schema at its word, so it may move reads of the argument across the call,
    or delete the call. The write is traced through the C++, CUDA or Python files that are read, and
    the finding shows each step. Nothing is built or run, so the path may be one that no call takes,
    and an op without this finding is not known to be free of writes.

    It stands in for `no-effect`, and `undeclared-mutation` replaces it when a run proves the write.
    Their waivers and baseline entries cover it too. `--fix --unsafe-fixes` annotates the argument.

    Wrong:

    ```cpp
    void clear(at::Tensor x) { std::memset(x.data_ptr(), 0, x.nbytes()); }

    TORCH_LIBRARY(demo, m) {
      m.def("clear(Tensor x) -> ()", &clear);
    }
    ```

    Right:

    ```cpp
    void clear(at::Tensor x) { std::memset(x.data_ptr(), 0, x.nbytes()); }

    TORCH_LIBRARY(demo, m) {
      m.def("clear(Tensor(a!) x) -> ()", &clear);
    }
    ```
    """
    reported = set()
    for write in traced_writes(registry):
        op, name = write.op, write.argument
        if op.schema.argument(name).is_written or (op, name) in reported:
            continue
        reported.add((op, name))
        fixed = with_write(op.schema, name)
        message = f"appears to write `{name}`, which its schema declares read-only"
        advice = str(fixed.argument(name))
        yield Finding(op, name, message, fix=str(fixed), advice=advice, trace=write.steps)
