import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.decoding import read_file
from opgen.sources.registry import Registry
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import UnreadableError

_TAGS = frozenset(
    {"core", "cudagraph_unsafe", "data_dependent_output", "dynamic_output_shape", "flexible_layout"}
    | {"generated", "inplace", "inplace_view", "maybe_aliasing_or_mutating", "out", "out_variant"}
    | {"needs_contiguous_strides", "needs_exact_strides", "needs_fixed_stride_order", "pointwise"}
    | {"nondeterministic_bitwise", "nondeterministic_seeded", "pt2_compliant_tag", "reduction"}
    | {"view_copy"}
)


@rule("unknown-tag", Severity.WARNING, Scope.REGISTRY)
def unknown_tag(registry: Registry) -> Iterator[Finding]:
    """A tag is not one of PyTorch's.

    A misspelt tag says nothing: without `nondeterministic_seeded`, a compiler merges two calls of
    a random op into one. Tags listed in a `tags.yaml` beside the file are known too.

    Wrong:

    ```yaml
    - func: jitter(Tensor self) -> Tensor
      tags: nondeterministic_seede
    ```

    Right:

    ```yaml
    - func: jitter(Tensor self) -> Tensor
      tags: nondeterministic_seeded
    ```
    """
    known_in, hint = cache(_known_in), cache(did_you_mean)
    for entry in registry.entries:
        for word in entry.words("tags"):
            known = _TAGS if word.text in _TAGS else known_in(entry.file.path.parent)
            if word.text not in known:
                message = f"unknown tag `{word.text}`{hint(word.text, known)}"
                yield Finding(None, None, message, span=word.span, about=entry.name)


def _known_in(folder: Path) -> frozenset[str]:
    try:
        text = read_file(folder / "tags.yaml").text if (folder / "tags.yaml").is_file() else ""
    except UnreadableError:
        text = ""
    return _TAGS.union(re.findall(r"^- tag: *(\w+)", text, re.MULTILINE))
