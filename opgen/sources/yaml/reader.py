"""Read the ops of a YAML file, in any dialect."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from opgen.sources.contents import BareName, Contents, Extent, Problem
from opgen.sources.op import BuildSite
from opgen.sources.spelling import near_miss
from opgen.sources.text import SourceFile, Span
from opgen.sources.yaml.entry import TORCHGEN_KEYS, YamlDialect, YamlEntry, comma_separated
from opgen.sources.yaml.syntax import parse_yaml
from opgen.sources.yaml.tree import Items, Node, Scalar, Table

# The lists of bare names in a backend's file, as torchgen's gen_backend_stubs reads it.
_NAME_SECTIONS = frozenset({"supported", "autograd", "full_codegen", "ir_gen", "symint"})
_VERSION_KEYS = ("acl_op", "op_api", "sparse", "version")
_FLAGS = ("structured", "device_guard", "manual_cpp_binding", "manual_kernel_registration")
_BOOLEANS = frozenset({"true", "false", "yes", "no", "on", "off"})

_BARE_NAME = re.compile(r"(?:\w+::)?\w+(?:\.\w+)?", re.ASCII)
_WAIVER = re.compile(r"(?<!\S)#[ \t]*opgen:[^\r\n]*")

# What sets a list of ops apart from other YAML with `func` or `op` keys, such as a JSON patch.
_DECLARES_OPS = re.compile(
    r"""
      \bfunc['"]?[ \t]*:\s*+(?:[>|&!]\S*+\s++|\#.*+\s++){0,20}+['"]?[\w:.]+[ \t]*\(
      (?:[^:]*?|.{0,200}?)(?:->|\bTensor\b)
    | (?:\b(?:func|op)['"]?:|-)[ \t]+['"]?(?:aten::\w|\w+\.(?:(?:\w+_)?out|Tensor|Scalar)\b)
    | \b(?:func|op):[ \t]+[\w:.]+\s+(?:dispatch|kernels):
    | ^(?:cpp_namespace|full_codegen):
    """,
    re.VERBOSE | re.MULTILINE,
)
# An entry that YAML takes for something else, since a blank in it is missing or is no blank.
_MISTYPED_ENTRY = re.compile(
    r"^(?:-\s*+func\s*+:|(?=.{0,40}\xa0)[^\S\n]*+-\s*+func\s*+:)\s*+[\w:.]++\(.*->", re.MULTILINE
)


def declares_ops(file: SourceFile) -> bool:
    """Whether the text looks like a list of ops. Other YAML in a folder need not even be valid."""
    return _DECLARES_OPS.search(file.text) is not None


def read_yaml(file: SourceFile, namespace: str, *, in_project: bool, asked: bool) -> Contents:
    """Read the ops of a YAML file.

    `asked` says that the user named this file, so it is a fault if it holds no list of ops.
    """
    return _Reader(file, namespace, in_project).read(asked)


class _Reader:
    def __init__(self, file: SourceFile, namespace: str, in_project: bool) -> None:
        self.file, self.namespace, self.in_project = file, namespace, in_project
        self.contents = Contents(file)
        self.dialect, self.torchgen, self.mostly_schemas = YamlDialect.PYTORCH, False, True
        self.versions: list[str] = []

    def read(self, asked: bool) -> Contents:
        tree = parse_yaml(self.file)
        for fault in tree.faults:
            self.report(fault.message, fault.span)
        sections = [found for root in tree.documents for found in self.sections(root, asked)]
        if not (sections or self.contents.problems):
            for found in _MISTYPED_ENTRY.finditer(self.file.text):
                message = "expected `- func: `, with a blank after `-` and after `:`"
                self.report(message, Span(self.file, *found.span()))
        self.recognise([item for _, items in sections for item in items])
        is_vendors = self.torchgen or (
            self.dialect is not YamlDialect.PYTORCH and not self.in_project
        )
        library = str(self.file.path) if is_vendors else ""
        for section, items in sections:
            site = BuildSite(library, section)
            for item in items:
                self.item(item, site)
        if "opgen:" in self.file.text:
            self.contents.comments += self.comments()
        return self.contents

    def comments(self) -> Iterator[Span]:
        """The comments that are addressed to opgen. A `#` inside a quoted schema is none."""
        schemas = sorted(
            (op.literal.offsets[0], op.literal.offsets[-1])
            for op in self.contents.ops
            if op.literal
        )
        for match in _WAIVER.finditer(self.file.text):
            index = bisect_left(schemas, (match.start(), 0))
            if not index or schemas[index - 1][1] <= match.start():
                yield Span(self.file, *match.span())

    def sections(self, root: Node, asked: bool) -> list[tuple[str, list[Node]]]:
        """The lists of ops in one document, each with the key that it stands under."""
        if isinstance(root, Items):
            holds_ops = asked or any(map(_is_entry, root.items)) or all(map(_is_name, root.items))
            return [("", root.items)] if holds_ops else []
        found = []
        if isinstance(root, Table):
            for key, value in root.values.items():
                if not isinstance(value, Items):
                    continue
                if key == "all_version":
                    self.versions = [item.value for item in value.items if isinstance(item, Scalar)]
                elif any(map(_is_entry, value.items)) or _is_name_section(key, value, root):
                    # A project's sections only sort its ops; a vendor's each have a meaning.
                    found.append(("" if self.in_project else key, value.items))
        if asked and not found and not (isinstance(root, Scalar) and root.is_null):
            self.fault("expected a list of entries, each beginning with `- func:`", root)
        return found

    def recognise(self, items: list[Node]) -> None:
        """Tell the dialect, and whether PyTorch's conventions hold, from the whole file."""
        tables = [item for item in items if isinstance(item, Table)]
        keys = {key for table in tables for key in table.keys}
        if self.versions or keys & {"acl_op", "op_api", "gen_opapi"}:
            self.dialect = YamlDialect.ASCEND
        elif "type_constraint" in keys or (
            keys & {"op", "kernels"} and any(map(_is_executorch, tables))
        ):
            self.dialect = YamlDialect.EXECUTORCH
        if self.in_project:
            return
        names = sum(_is_name(_subject(item)) for item in items)
        self.mostly_schemas = 2 * names < len(items)
        self.torchgen = self.dialect is YamlDialect.PYTORCH and (
            self.namespace == "aten"
            or self.file.path.name.endswith("native_functions.yaml")
            or not keys.isdisjoint(TORCHGEN_KEYS)
            or (names > 0 and not self.mostly_schemas)
        )
        if self.torchgen or self.dialect is YamlDialect.EXECUTORCH:
            self.namespace = self.namespace or "aten"

    def item(self, item: Node, site: BuildSite) -> None:
        if isinstance(item, Table):
            self.entry(item, site)
        elif isinstance(item, Scalar) and _is_name(item) and not self.in_project:
            self.name(item, item, site, among_schemas=self.mostly_schemas)
        elif isinstance(item, Scalar) and "(" in item.value and not self.mostly_schemas:
            self.contents.declare(
                item.literal(self.file), self.namespace, self.span(item), site=site
            )
        else:
            self.fault("expected an entry, such as `- func: name(Tensor self) -> Tensor`", item)

    def entry(self, table: Table, site: BuildSite) -> None:
        entry = YamlEntry(self.file, table, self.dialect, self.torchgen)
        self.contents.entries.append(entry)
        subject = _subject(table)
        if self.dialect is YamlDialect.ASCEND:
            site = BuildSite(site.library, site.scope, self.versions_of(entry))
        if subject is None:
            self.contents.extents.append(Extent(None, self.span(table)))
            if not any(near_miss(key, ["func"]) for key in table.keys):  # That is `unknown-key`.
                self.fault("the entry has no `func`", table)
        elif not isinstance(subject, Scalar) or subject.is_null:
            self.fault("`func` must be a schema, as one string", table.keys.get("func", table))
        elif _is_name(subject) and not (self.in_project and "func" in table.keys):
            among_schemas = self.mostly_schemas and "func" in table.keys
            entry.name = self.name(subject, table, site, among_schemas=among_schemas)
        else:
            entry.name = self.contents.declare(
                subject.literal(self.file),
                "aten" if site.scope == "official" else self.namespace,
                self.span(table),
                dispatch=entry.dispatch(),
                tags=frozenset(entry.names("tags")),
                autogen=entry.names("autogen"),
                entry=entry,
                site=site,
            )
        for message, node in _wrong_types(entry):
            self.fault(message, node, entry.name)

    def name(self, scalar: Scalar, whole: Node, site: BuildSite, *, among_schemas: bool) -> str:
        """Record an op that is given by name alone, and return its qualified name."""
        name = scalar.value.strip().removesuffix(".default")
        name = name if "::" in name else f"aten::{name}"
        span = scalar.literal(self.file).span()
        self.contents.names.append(BareName(name, span, site, among_schemas))
        self.contents.extents.append(Extent(name, self.span(whole)))
        return name

    def versions_of(self, entry: YamlEntry) -> frozenset[str] | None:
        """The releases that the entry is for, or None for all.

        `[first, last]` is a range, `a, b` a list, and anything else is every version.
        """
        found: set[str] = set()
        for key in _VERSION_KEYS:
            words = list(entry.names(key))
            if "all_version" in words:
                return None
            if isinstance(entry.table.values.get(key), Items) and len(words) == 2:
                first, last = map(_release, words)
                words += [v for v in self.versions if first <= _release(v) <= last]
            found.update(words)
        return frozenset(found) or None

    def span(self, node: Node) -> Span:
        return Span(self.file, node.start, node.end)

    def fault(self, message: str, node: Node, op: str | None = None) -> None:
        self.report(message, self.span(node), op)

    def report(self, message: str, span: Span, op: str | None = None) -> None:
        line = self.file.text[self.file.line_start(span.start) : self.file.line_end(span.start)]
        if "\xa0" in line:  # Text copied from a web page has them.
            message += "; this line has a no-break space (U+00A0), which is no blank to YAML"
        self.contents.problems.append(Problem("invalid-yaml", message, span, op))


def _subject(item: Node) -> Node | None:
    """The schema or name that an item of a list is about."""
    if isinstance(item, Table):
        return item.values.get("func") or item.values.get("op")
    return item


def _is_entry(item: Node) -> bool:
    return isinstance(item, Table) and _subject(item) is not None


def _is_executorch(entry: Table) -> bool:
    """Whether the entry uses `op` or `kernels` as ExecuTorch does, and not as another vendor."""
    kernels = entry.values.get("kernels")
    has_kernels = isinstance(kernels, Items) and all(isinstance(k, Table) for k in kernels.items)
    return has_kernels or ("op" in entry.keys and "func" not in entry.keys)


def _is_name(node: Node | None) -> bool:
    if not isinstance(node, Scalar) or "(" in node.value or node.is_null:
        return False
    return _BARE_NAME.fullmatch(node.value.strip()) is not None and not node.value[0].isdigit()


def _is_name_section(key: str, value: Items, root: Table) -> bool:
    if key in _NAME_SECTIONS:
        return True
    return "backend" in root.keys and bool(value.items) and all(map(_is_name, value.items))


def _is_list_of_scalars(node: Node) -> bool:
    return isinstance(node, Items) and all(isinstance(item, Scalar) for item in node.items)


def _release(version: str) -> tuple[float, ...]:
    """A sort key for a version. `v2.10` follows `v2.9`, and `newest` follows all."""
    return tuple(map(float, re.findall(r"[0-9]+", version))) or (float("inf"),)


def _wrong_types(entry: YamlEntry) -> Iterator[tuple[str, Node]]:
    for key, value in entry.table.values.items():
        if key == "dispatch":
            yield from _dispatch_faults(entry, value)
        elif key in ("tags", "autogen", "variants"):
            if not (isinstance(value, Scalar) or _is_list_of_scalars(value)):
                yield f"`{key}` must be a name, or a list of names", value
        elif key == "kernels" and entry.dialect is YamlDialect.EXECUTORCH:
            if not isinstance(value, Items):
                yield "`kernels` must be a list", value
        elif key == "structured_delegate" and not _is_name(value):
            yield "`structured_delegate` must be the name of an op", value
        elif key in _FLAGS and not (isinstance(value, Scalar) and value.value.lower() in _BOOLEANS):
            yield f"`{key}` must be True or False", value


def _dispatch_faults(entry: YamlEntry, table: Node) -> Iterator[tuple[str, Node]]:
    if not isinstance(table, Table):
        yield "`dispatch` must map keys to kernels, as in `CPU: name`", entry.table.keys["dispatch"]
        return
    seen: set[str] = set()
    for keys, kernel in table.values.items():
        if not isinstance(kernel, Scalar) or kernel.is_null:
            yield f"`{keys}` must name one kernel", table.keys[keys]
        for key in comma_separated(keys):
            if key in seen:
                yield f"the dispatch key `{key}` is repeated", table.keys[keys]
            seen.add(key)
