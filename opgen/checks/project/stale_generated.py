from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.errors import OpgenError
from opgen.sources.project import Project, as_shown
from opgen.sources.reading import InputFile
from opgen.sources.registry import Registry, assemble
from opgen.sources.text import SourceFile, Span


@rule("stale-generated", Severity.ERROR, Scope.REGISTRY)
def stale_generated(registry: Registry) -> Iterator[Finding]:
    """`generated/` exists, and is not what `opgen generate` would write.

    Callers would get the ops as they were declared before, or as someone edited them by hand.

    Wrong:

    ```yaml
    - func: twice(Tensor self) -> Tensor
    ```

    ```python
    def twice_cpu(self):
        return self + self
    ```

    ```console
    $ opgen generate
    ```

    ```yaml
    - func: twice(Tensor self) -> Tensor
      autogen: twice.out
    ```

    ```console
    $ opgen lint
    ```

    Right:

    ```console
    $ opgen generate
    $ opgen lint
    ```
    """
    project = registry.project
    if project is None or not project.generated.is_dir():
        return
    # Only now, since these bring in Jinja and NumPy.
    from opgen.codegen.catalogue import Catalogue, RegistryError
    from opgen.codegen.generate import Reason, stale_files

    try:
        changes = stale_files(Catalogue(_as_generate_reads(registry, project)), project)
    except RegistryError as error:
        if error.op:
            yield Finding(error.op, None, f"cannot be generated: {error.message}")
        return
    except (OSError, OpgenError) as error:
        raise OpgenError(f"cannot read {as_shown(project.generated)}: {error}") from error
    if changes:
        advice = "run `opgen generate`"
        if any(change.reason is Reason.EDITED for change in changes):
            advice += ", with --force to discard the edit"
        first = next((c.path for c in changes if c.path.is_file()), changes[0].path)
        text = first.read_text("utf-8", "replace") if first.is_file() else ""
        span = Span(SourceFile(as_shown(first), text), 0, len(text.partition("\n")[0]))
        yield Finding(None, None, "; ".join(map(str, changes)), advice=advice, span=span)


def _as_generate_reads(registry: Registry, project: Project) -> Registry:
    """The registry without the namespace that `--torch` lends to a project that has none."""
    if project.namespace or not any(op.namespace for op in registry.ops):
        return registry
    files = [
        InputFile(read.file.path, asked=True, in_project=True).parse(read.file)
        if read.ops
        else read
        for read in registry.files
    ]
    return assemble(files, project)
