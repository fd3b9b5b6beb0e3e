"""Switch the checking modes on and off."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from opgen.sources.project import find_project
from opgen.watching.checker import WatchContext
from opgen.watching.generated_ops import GeneratedMode
from opgen.watching.importing import AfterImport
from opgen.watching.judge import Reporter
from opgen.watching.ledger import Ledger
from opgen.watching.outputs import recording_file, save_recording
from opgen.watching.public import Report


class Watcher:
    """Between `start` and `stop` it checks the calls of this thread. It can be started again."""

    def __init__(
        self, namespaces: Iterable[str] = (), record: Path | None = None, folder: Path = Path()
    ) -> None:
        self.namespaces = frozenset(namespaces)
        self._recording = recording_file(record) if record else None
        self.ledger, self.context = Ledger(), WatchContext(records=bool(record))
        self.judge = Reporter(find_project(folder))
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
        """The namespaces that were asked for, and of which no op was called."""
        called = {t.op.namespace for t in self.ledger.tallies.values() if t.was_called}
        return sorted(n for n in self.namespaces if not any(_is_within(each, n) for each in called))

    def finish(self, has_failed: bool) -> None:
        """Write the recording, and note what the report would otherwise leave unsaid."""
        for namespace in self.idle_namespaces:
            self.ledger.notes.append(f"no op of the namespace `{namespace}` was called")
        if self._recording:
            self.ledger.notes += save_recording(self._recording, self.ledger, has_failed)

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
    has_failed = True
    try:
        yield report
        has_failed = False
    finally:
        watcher.stop()
        watcher.finish(has_failed)
        report._settle()
