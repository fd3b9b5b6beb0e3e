"""What `pytest --opgen` does."""

import pickle
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from opgen.errors import OpgenError
from opgen.report.formats import render
from opgen.report.model import Report
from opgen.watching.public import shows_reproducers
from opgen.watching.watcher import Watcher, require_writable

_LEDGER = "opgen_ledger"


class WatchedSession:
    """The plugin that watches a pytest session.

    Under xdist each worker watches its own tests, and the controller reports on them all.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config, option = config, config.option
        start = config.invocation_params.dir
        record = start / option.opgen_record if option.opgen_record else None
        self.output: Path | None = start / option.opgen_output if option.opgen_output else None
        if self.output:
            require_writable(self.output)
        self.watcher = Watcher(option.opgen_namespace, record, config.rootpath)
        self.report: Report | None = None
        self.failure: str | None = None

    # One watch for all tests, since a fixture's own dispatch mode may outlast a test.
    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self.watcher.start()
        try:
            return (yield)
        finally:
            self.watcher.stop()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.watcher.context.test = item.nodeid
        is_exempt = item.get_closest_marker("no_opgen") is not None
        if is_exempt:
            self.watcher.stop()
        try:
            return (yield)
        finally:
            self.watcher.context.test = None
            if is_exempt:
                self.watcher.start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).pop(_LEDGER, None):
            self.watcher.ledger.absorb(pickle.loads(sent))
        elif not hasattr(node, "workeroutput"):
            self.watcher.ledger.notes.append(f"what {node.gateway.id} saw was lost when it died")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[_LEDGER] = pickle.dumps(self.watcher.ledger)
            return
        if self.config.option.collectonly:
            return
        try:
            self._conclude()
        except (OpgenError, OSError) as error:
            self.failure = str(error)
        failed = self.failure or (self.report and self.report.fails())
        if failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _conclude(self) -> None:
        format_, watcher = self.config.option.opgen_format, self.watcher
        prove = bool(self.output) and shows_reproducers(format_)
        try:
            watcher.finish()
        finally:
            self.report = watcher.judge.report(watcher.ledger, prove)
        if self.output:
            self.output.write_text(render(self.report, format_), "utf-8", "backslashreplace")
        self.report.require_no_own_fault()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self.report and not self.failure:
            return
        terminalreporter.section("opgen", red=not self.report or self.report.fails())
        if self.report:
            terminalreporter.write(render(self.report, "text", colour=terminalreporter.hasmarkup))
        if self.failure:
            terminalreporter.write_line(f"opgen: error: {self.failure}", red=True)
