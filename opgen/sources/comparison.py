"""Pair each op of an earlier version with today's declaration of it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opgen.schema.compatibility import breaks
from opgen.sources.contents import Contents
from opgen.sources.history import Earlier
from opgen.sources.op import Op
from opgen.sources.project import as_shown
from opgen.sources.text import SourceFile, Span
from opgen.sources.workspace import Unit


@dataclass(frozen=True)
class Counterpart:
    """An op of an earlier version, paired with today's declaration if there is one.

    `label` names that version, and `name` is the op's name as reports give it. For an op that is
    gone, `place` is where it stood, and `successor` is a new op with the same signature.
    """

    label: str
    name: str
    old: Op
    new: Op | None
    place: Span | None = None
    successor: Op | None = None


@dataclass
class Comparison:
    """The earlier version's ops, each paired with today's.

    `uncertain` are the ops that were not found, and may be in something that was not read.
    """

    earlier: Earlier
    units: Sequence[Unit]
    pairs: list[Counterpart] = field(default_factory=list)
    uncertain: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._files = {as_shown(c.file.path): c for u in self.units for c in u.registry.files}
        self._old_files = {
            self.earlier.path_today(contents.file.path): contents
            for unit in self.earlier.units
            for contents in unit.registry.files
        }
        self._paths = {c.file: path for path, c in (*self._files.items(), *self._old_files.items())}
        self._today: defaultdict[str, list[Op]] = defaultdict(list)
        for unit in self.units:
            for op in (*unit.registry.ops, *unit.registry.derived):
                span = op.span()
                if not (span and self.earlier.is_copy(span.file.path)):
                    self._today[op.schema.full_name].append(op)
        old = [op for unit in self.earlier.units for op in unit.ops if not op.named_at]
        self.pairs += self._pair(old)

    def _pair(self, ops: list[Op]) -> Iterator[Counterpart]:
        known = {op.schema.full_name for op in ops}
        added = {
            _signature(new[0]): new[0] for name, new in self._today.items() if name not in known
        }
        mentioned, label = self._mentioned(), self.earlier.label
        seen, neighbours = set(), dict[Path | None, Span | None]()
        for old in ops:
            path, new = self._path(old), self._counterpart(old)
            key = old.name, new, old.schema if new else None
            if key in seen:
                continue
            seen.add(key)
            if new:
                neighbours[path] = new.span() if self._path(new) == path else neighbours.get(path)
                if not new.named_at:
                    yield Counterpart(label, new.name, old, new)
            elif old.schema.name in mentioned or self._is_less_readable(path):
                self.uncertain.append(old.name)
            else:
                successor = added.get(_signature(old))
                place = successor.span() if successor else neighbours.get(path) or self._top(path)
                yield Counterpart(label, old.name, old, None, place, successor)

    def _counterpart(self, old: Op) -> Op | None:
        """Today's declaration of an op.

        Of several declarations, the one in the same file counts, or else any that is compatible. An
        unknown namespace matches every other.
        """
        named = self._today.get(old.schema.full_name, [])
        found = [new for new in named if new.namespace == old.namespace]
        found = found or [new for new in named if not (new.namespace and old.namespace)]
        found = [new for new in found if self._path(new) == self._path(old)] or found
        if len(found) <= 1:
            return found[0] if found else None
        compatible = (new for new in found if not any(breaks(old.schema, new.schema)))
        return next(compatible, found[0])

    def _path(self, op: Op) -> Path | None:
        span = op.span()
        return self._paths.get(span.file) if span else None

    def _mentioned(self) -> set[str]:
        """The words in today's declarations that are invalid or cannot be read."""
        texts = [span.text for contents in self._files.values() for span in contents.unread]
        texts += (
            p.op or "" for unit in self.units for p in unit.registry.problems if _hides(p.rule)
        )
        return set(re.findall(r"\w+", " ".join(texts)))

    def _is_less_readable(self, path: Path | None) -> bool:
        new, old = (files.get(path) if path else None for files in (self._files, self._old_files))
        return bool(new and old and _gaps(new) > _gaps(old))

    def _top(self, path: Path | None) -> Span | None:
        """The start of the file, which may itself be gone."""
        if path in self._files:
            return Span(self._files[path].file, 0, 0)
        return Span(SourceFile(path, ""), 0, 0) if path else None


def _hides(rule: str) -> bool:
    """Whether a problem of this rule can keep a declaration from being read."""
    return rule in ("invalid-schema", "invalid-yaml", "invalid-autogen")


def _gaps(contents: Contents) -> int:
    """How many parts of a file could not be read, and may hold ops of unknown names."""
    nameless = [problem for problem in contents.problems if _hides(problem.rule) and not problem.op]
    return len(contents.unread) + len(nameless) + bool(contents.skipped)


def _signature(op: Op) -> object:
    return op.namespace, op.schema.arguments, op.schema.returns
