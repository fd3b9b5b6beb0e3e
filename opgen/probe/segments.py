"""Tensors that cut another into uneven runs: `cu_seqlens`, a CSR `indptr`, a list of lengths.

No fill pattern can make one, since its values depend on the size of another argument.
"""

from collections.abc import Iterator

import numpy as np

from opgen.backends.base import dtype_kind
from opgen.probe.case import Case, Given, TensorSpec, specs_in
from opgen.probe.hints import hint

# Enough for a run that is longer than the small integers which are tried beside it.
ROOMY_TOTAL = 7


def totals(name: str, case: Case) -> list[int]:
    """The sizes that the argument may be cutting up, first dimensions first."""
    shapes = [spec.shape for other in case if other != name for spec in specs_in(case[other])]
    return list(dict.fromkeys(size for axis in range(2) for s in shapes for size in s[axis:][:1]))


def segmentations(name: str, spec: TensorSpec, total: int) -> Iterator[TensorSpec]:
    """Short runs and then a long one, as offsets from 0 to `total` or as lengths that sum to it."""
    if dtype_kind(spec.dtype) not in ("int", "uint"):
        return
    for kind in hint("segments", name).get("kinds", ("offsets", "lengths")):
        # Other arguments may have an element for each run, so their present number comes first.
        present = spec.numel - (kind == "offsets")
        for runs in dict.fromkeys((present, 2)):
            if 1 < runs <= total:
                offsets = np.array([*range(runs), total], np.int64)
                values = offsets if kind == "offsets" else np.diff(offsets)
                yield spec._replace(shape=values.shape, fill=Given.of(values))
