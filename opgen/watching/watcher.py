"""Switch the checking modes on and off."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from opgen.errors import OpgenError
from opgen.inputs.recording import write_recording
from opgen.sources.project import absolute, find_project
from opgen.watching.checker import Context
from opgen.watching.generated_ops import GeneratedMode
from opgen.watching.importing import AfterImport
from opgen.watching.judge import Judge
from opgen.watching.ledger import Ledger
from opgen.watching.public import Report


class Watcher:
    """Between `start` and `stop` it checks the calls of this thread. It can be started again."""

    def __init__(
        self, namespaces: Iterable[str] = (), record: Path | None = None, folder: Path = Path()
    ) -> None:
        self.namespaces = frozenset(namespaces)
        self.record = record and absolute(record)
        if record and record.suffix == ".py":
            raise OpgenError(f"{record}: a recording is JSON, and lint would run a .py file")
        if record:
            require_writable(record)
        self.ledger, self.context = Ledger(), Context(records=bool(record))
        self.judge = Judge(find_project(folder))
        self._generated = GeneratedMode(self.ledger, self.context, self._wants)
        self._torch: Any = None
        self._modes = ExitStack()

    def start(self) -> None:
        self.context.thread = threading.get_ident()
        self._modes.enter_context(self._generated)
        if sys.modules.get("torch"):
            self._watch_torch()
        else:
            self._modes.callback(AfterImport("torch", self._watch_torch).cancel)

    def stop(self) -> None:
        self._modes.close()

    @property
    def idle_namespaces(self) -> list[str]:
        """The namespaces that were asked for, and of which no call has returned."""
        called = {tally.op.namespace for tally in self.ledger.tallies.values() if tally.calls}
        return sorted(n for n in self.namespaces if not any(_is_within(each, n) for each in called))

    def finish(self) -> None:
        """Write the recording, and note what the report would otherwise leave unsaid."""
        tallies, notes = self.ledger.tallies.values(), self.ledger.notes
        for namespace in self.idle_namespaces:
            notes.append(f"no op of the namespace `{namespace}` was called")
        if self.record:
            write_recording(self.record, self.ledger.recorded())
            missing = [t.op.name for t in tallies if t.recorded.refused and not t.recorded.kept]
            if missing:
                notes.append(
                    f"not recorded, as too large or more than plain data: {', '.join(missing)}"
                )

    def _wants(self, namespace: str) -> bool:
        return not self.namespaces or any(_is_within(namespace, n) for n in self.namespaces)

    def _watch_torch(self) -> None:
        from opgen.watching.torch_mode import TorchMode

        if threading.get_ident() != self.context.thread:
            self.ledger.notes.append("torch ops were not watched: another thread imported torch")
            return
        self._torch = self._torch or TorchMode(self.ledger, self.context, self._wants)
        self._modes.enter_context(self._torch.watching())


def _is_within(namespace: str, outer: str) -> bool:
    """A Function's namespace is its module, which a package's name selects too."""
    return f"{namespace}.".startswith(f"{outer}.")


def require_writable(path: Path) -> None:
    """Raise now if the file cannot be written, and not after a long run."""
    if path.is_dir():
        raise OpgenError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise OpgenError(f"cannot write {path}: there is no folder {path.parent}")


@contextmanager
def watch(
    namespace: str | Iterable[str] | None = None, *, record: str | Path | None = None
) -> Iterator[Report]:
    """Check every torch op and generated op that this thread calls within the block.

    `namespace` limits it to the ops of one namespace, or of several. `record` names a file for a
    few calls of each op, which `opgen lint --samples` takes. A finding never raises: read the
    report.
    """
    namespaces = [namespace] if isinstance(namespace, str) else namespace or ()
    watcher = Watcher(namespaces, Path(record) if record else None)
    report = Report(lambda prove: watcher.judge.report(watcher.ledger, prove), watcher.ledger)
    watcher.start()
    try:
        yield report
    finally:
        watcher.stop()
        watcher.finish()
        report._settle()
