"""One entry of a YAML file, and the dialects in which entries are written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, lru_cache
from typing import NamedTuple

from opgen.sources.text import SourceFile, Span
from opgen.sources.yaml.tree import Items, Node, Scalar, Table

# The keys that only matter to PyTorch's own build, and so show that a file is written for it.
TORCHGEN_KEYS = frozenset(
    {"structured", "structured_delegate", "structured_inherits", "precomputed", "python_module"}
    | {"category_override", "cpp_no_default_args", "manual_cpp_binding", "ufunc_inner_loop"}
    | {"manual_kernel_registration", "use_const_ref_for_mutable_tensors"}
)
_COMMON_KEYS = TORCHGEN_KEYS | {"func", "dispatch", "tags", "autogen", "variants"}
_COMMON_KEYS |= {"device_check", "device_guard", "derivatives", "autocast"}
_COMMON_KEYS |= {"output_differentiability"}

_KERNEL_KEYS = frozenset({"arg_meta", "kernel_name"})
_WORD = re.compile(r"[^,\s](?:[^,]*[^,\s])?")


@lru_cache(maxsize=1024)
def comma_separated(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text))


class YamlDialect(Enum):
    """A family of YAML files of ops.

    Each dialect's value is the keys that it adds to PyTorch's.
    """

    PYTORCH = frozenset[str]()
    EXECUTORCH = frozenset(
        {"op", "kernels", "type_alias", "dim_order_alias", "type_constraint", "inherits"}
        | {"namespace"}
    )
    ASCEND = frozenset(
        {"acl_op", "op_api", "gen_opapi", "exposed", "internal_format_opapi", "sparse", "dvm"}
        | {"structured_inherit", "impl_ns", "version"}
    )

    @cached_property
    def keys(self) -> frozenset[str]:
        return _COMMON_KEYS | self.value


class Word(NamedTuple):
    """One item of a field, and its place in the file."""

    text: str
    span: Span


@dataclass(slots=True, eq=False)
class YamlEntry:
    """One mapping in a YAML list of ops.

    `torchgen` says that PyTorch's generator reads the file, so that its conventions bind.
    """

    file: SourceFile
    table: Table
    dialect: YamlDialect
    torchgen: bool
    name: str | None = None

    @property
    def takes_autogen(self) -> bool:
        return self.dialect is YamlDialect.PYTORCH

    def span(self, node: Node) -> Span:
        return Span(self.file, node.start, node.end)

    def flag(self, key: str) -> bool:
        value = self.table.values.get(key)
        return isinstance(value, Scalar) and value.value.lower() in ("true", "yes", "on")

    def words(self, key: str) -> list[Word]:
        """The items of a field, whether it is a YAML list or a string with commas."""
        value = self.table.values.get(key)
        if value is None:
            return []
        nodes = value.items if isinstance(value, Items) else [value]
        return [word for node in nodes for word in self.split(node)]

    def names(self, key: str) -> tuple[str, ...]:
        """The text of `words`, which is quicker to find than their places."""
        value = self.table.values.get(key)
        if isinstance(value, Scalar):
            return () if value.is_null else comma_separated(value.value)
        return tuple(word.text for word in self.words(key)) if value else ()

    def dispatch(self) -> dict[str, str]:
        """The kernel of each dispatch key."""
        table = self.table.values.get("dispatch")
        return {
            key: kernel.value.strip()
            for keys, kernel in (table.values.items() if isinstance(table, Table) else ())
            if isinstance(kernel, Scalar) and not kernel.is_null
            for key in comma_separated(keys)
        }

    def dispatch_keys_outside(self, known: frozenset[str]) -> Iterator[Word]:
        """The keys under `dispatch` that are not among the known ones."""
        table = self.table.values.get("dispatch")
        if isinstance(table, Table):
            for keys, node in table.keys.items():
                if not known.issuperset(comma_separated(keys)):
                    yield from (key for key in self.split(node) if key.text not in known)

    def mappings(self) -> Iterator[tuple[Table, frozenset[str]]]:
        """The entry itself and each of its ExecuTorch kernels, with the keys that it may have."""
        yield self.table, self.dialect.keys
        kernels = self.table.values.get("kernels")
        if self.dialect is YamlDialect.EXECUTORCH and isinstance(kernels, Items):
            yield from ((item, _KERNEL_KEYS) for item in kernels.items if isinstance(item, Table))

    def text(self, key: str) -> str:
        """The value of a field that is one scalar, and otherwise an empty string."""
        value = self.table.values.get(key)
        return value.value.strip() if isinstance(value, Scalar) else ""

    def split(self, node: Node) -> list[Word]:
        """The comma-separated items of a scalar, each with its place."""
        if not isinstance(node, Scalar) or node.is_null:
            return []
        if node.value.replace(".", "_").isidentifier():
            return [Word(node.value, self.span(node))]
        literal = node.literal(self.file)
        return [Word(word[0], literal.span(*word.span())) for word in _WORD.finditer(literal.value)]
