"""The files that a watch writes: its report, and its recording."""

from collections.abc import Iterator
from pathlib import Path

from opgen.errors import OpgenError
from opgen.inputs.recording import is_recording, read_recording, recording_bytes
from opgen.report.formats import is_report
from opgen.watching.ledger import Ledger
from opgen.writing import OutputFile


def report_file(path: Path, record: Path | None) -> OutputFile:
    if record and record.resolve() == path.resolve():
        raise OpgenError(f"{path} cannot hold both the report and the recording")
    return OutputFile(_in_a_folder(path), "a report of opgen's", is_report)


def recording_file(path: Path) -> OutputFile:
    if path.suffix == ".py":
        raise OpgenError(f"{path}: a recording is JSON, and lint would run a .py file")
    return OutputFile(_in_a_folder(path), "a recording that this opgen reads", is_recording)


def _in_a_folder(path: Path) -> Path:
    """The path from the root, since the program may change its folder."""
    if not path.parent.is_dir():
        raise OpgenError(f"cannot write {path}: there is no folder {path.parent}")
    return path.absolute()


def save_recording(file: OutputFile, ledger: Ledger, has_failed: bool) -> Iterator[str]:
    """Write the recording, and yield notes on it.

    A run that has failed, or has recorded nothing, may only add ops to an earlier recording.
    """
    calls = ledger.recorded()
    earlier = read_recording(file.path) if file.has_content and (has_failed or not calls) else {}
    if earlier:
        if calls.keys() - earlier.keys():
            file.write(recording_bytes(calls | earlier))
        why = "failed" if has_failed else "recorded none"
        yield f"{file.path.name} keeps the calls that it had, since this run {why}"
    else:
        file.write(recording_bytes(calls))
    tallies = (tally for tally in ledger.tallies.values() if tally.calls)
    if missing := [t.op.name for t in tallies if t.recorded.refused and not t.recorded.kept]:
        yield f"not recorded, as too large or more than plain data: {', '.join(missing)}"
