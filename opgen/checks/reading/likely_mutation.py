from collections.abc import Iterator

from opgen.checks.precedence import PROVED, PROVED_IN_BACKWARD
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.corrections import with_write
from opgen.sources.op import OpKind
from opgen.sources.registry import Registry
from opgen.sources.trace import Subject, TracedWrite
from opgen.sources.tracing import traces_of

# The message and the advice.
_OF_A_FUNCTION = {
    Subject.ARGUMENT: (
        "appears to write `{0}` in forward, and does not mark it dirty",
        "call ctx.mark_dirty({0}) and return `{0}`, or write to a copy",
    ),
    Subject.GRADIENT: (
        "appears to write its incoming gradient `{0}` in backward",
        "write to a copy, since another branch of the graph may hold the same gradient",
    ),
    Subject.SAVED_INPUT: (
        "appears to write its saved input `{0}` in backward",
        "write to a copy, since the caller and other nodes of the graph may still read it",
    ),
    Subject.SAVED_TENSOR: (
        "appears to write the saved tensor `{0}` in backward",
        "write to a copy, since a second backward pass reads it again",
    ),
}


@rule("likely-mutation", Severity.WARNING, Scope.REGISTRY)
def likely_mutation(registry: Registry) -> Iterator[Finding]:
    """The kernel's source writes an argument that its schema declares read-only.

    A compiler takes the schema at its word, so it may move reads of the argument across the call,
    or delete the call. The write is traced through the C++, CUDA or Python files that are read, and
    the finding shows each step. Nothing is built or run, so the path may be one that no call takes,
    and an op without this finding is not known to be free of writes.

    An `autograd.Function` declares a write with `ctx.mark_dirty`. In its `backward`, the incoming
    gradients and the saved tensors are read-only, and the proof is `backward-mutation`.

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
    for write in traces_of(registry).writes:
        key = write.op, write.argument, write.subject
        if key in reported:
            continue
        reported.add(key)
        if write.op.kind is OpKind.AUTOGRAD_FUNCTION and not write.is_marked_dirty:
            yield _of_function(write)
        elif write.op.kind is OpKind.SCHEMA:
            yield from _of_schema(write)


def _of_schema(write: TracedWrite) -> Iterator[Finding]:
    op, name = write.op, write.argument
    if not op.schema.argument(name).is_written:
        fixed = with_write(op.schema, name)
        message = f"appears to write `{name}`, which its schema declares read-only"
        advice = str(fixed.argument(name))
        yield Finding(
            op,
            name,
            message,
            fix=str(fixed),
            advice=advice,
            trace=write.steps,
            stands_for=(PROVED, name),
        )


def _of_function(write: TracedWrite) -> Finding:
    message, advice = (text.format(write.argument) for text in _OF_A_FUNCTION[write.subject])
    proofs = {
        Subject.ARGUMENT: (PROVED, write.argument),
        Subject.SAVED_INPUT: (PROVED_IN_BACKWARD, write.argument),
        Subject.GRADIENT: (PROVED_IN_BACKWARD, None),
    }
    return Finding(
        write.op,
        write.argument,
        message,
        advice=advice,
        span=write.steps[0].span,
        trace=write.steps,
        stands_for=proofs.get(write.subject),
    )
