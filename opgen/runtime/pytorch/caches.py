"""The key of the compiler's caches on disk.

They know an op by its name alone, and would keep an old formula, view or shape.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import torch

from opgen import __version__
from opgen.runtime.arrays import leaves
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import tracing

_OUR_TAG = re.compile(r"\+opgen\.[0-9a-f]{16}")
_FACTS: set[str] = set()


def note_sources(operators: Sequence[Operator]) -> None:
    """Make the key depend on what is written: the entries and the kernels' modules."""
    declared = (op.implementation for op in operators)
    folders = {each.folder for each in declared if isinstance(each, Kernels)}
    entries = [(op.schema, op.autocast, op.derivatives, op.non_differentiable) for op in operators]
    tags = [sorted(op.tags) for op in operators]
    _note((__version__, entries, tags, sorted([*folder.sources.values()] for folder in folders)))


def note_outcome(op: Operator, returned: Any) -> None:
    """Make the key depend on what Dynamo saw, since a kernel may import or read anything.

    Dynamo runs before each look-up. Later stages run only on a miss, so they must add nothing.
    """
    if tracing.dynamo_node() is not None:
        _note((op.name, [*map(_layout, leaves(returned))]))


def _layout(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.stride(), value.storage_offset()
    return value


def _note(fact: object) -> None:
    if config := getattr(torch.compiler, "config", None):
        _FACTS.add(_digest(fact))
        theirs = _OUR_TAG.sub("", config.cache_key_tag)
        config.cache_key_tag = f"{theirs}+opgen.{_digest(sorted(_FACTS))}"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
