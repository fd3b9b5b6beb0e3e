"""What `pytest --opgen` does."""

import os
import pickle
import sys
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from typing import Any, NoReturn

import pytest

from opgen.errors import OpgenError
from opgen.report.formats import render
from opgen.report.model import Report
from opgen.watching.outputs import report_file
from opgen.watching.patching import patched
from opgen.watching.public import shows_reproducers
from opgen.watching.watcher import Watcher

_LEDGER = "opgen_ledger"
_FAILED_CLAIMS = AssertionError, pytest.fail.Exception
_STOPPED = "the tests did not run to their end; this covers what they ran until then"


class WatchedSession:
    """The plugin that watches a pytest session.

    Under xdist each worker watches its own tests, and the controller reports on them all.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config, option = config, config.option
        start = config.invocation_params.dir
        record = start / option.opgen_record if option.opgen_record else None
        self.output = None
        if option.opgen_output:
            self.output = report_file(start / option.opgen_output, record)
        self.watcher = Watcher(option.opgen_namespace, record, config.rootpath)
        self.report: Report | None = None
        self.failure: str | None = None
        self._is_shown = False
        if not hasattr(config, "workerinput"):
            hooks = ExitStack()
            hooks.enter_context(patched(os, "_exit", partial(self._exit, os._exit, os.getpid())))
            config.add_cleanup(hooks.close)

    # One watch for all tests, since a fixture's own dispatch mode may outlast a test. The wrappers
    # are of the old style, which is the only one that pluggy 1.0 has.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, None]:
        self.watcher.start()
        yield
        self.watcher.stop()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self.watcher.context.test = item.nodeid
        is_exempt = item.get_closest_marker("no_opgen") is not None
        if is_exempt:
            self.watcher.stop()
        yield
        self.watcher.context.test = None
        if is_exempt:
            self.watcher.start()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: "pytest.CallInfo[None]"
    ) -> Generator[None, Any, None]:
        """Skip a test that has died of what the emulated device cannot run."""
        report, context = (yield).get_result(), self.watcher.context
        reason, context.not_covered = context.not_covered, None
        # A failed claim is the test's own verdict, whatever it has caught before.
        has_died = call.excinfo and not call.excinfo.errisinstance(_FAILED_CLAIMS)
        if reason and report.failed and has_died:
            path, line = item.reportinfo()[:2]
            report.outcome = "skipped"
            report.longrepr = os.fspath(path), (line or 0) + 1, f"Skipped: {reason}"
            self.watcher.ledger.skipped_tests += 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if sent := getattr(node, "workeroutput", {}).pop(_LEDGER, None):
            self.watcher.ledger.absorb(pickle.loads(sent))
        elif not hasattr(node, "workeroutput"):
            self.watcher.ledger.stopped = f"what {node.gateway.id} saw was lost when it died"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput[_LEDGER] = pickle.dumps(self.watcher.ledger)
            return
        if self.config.option.collectonly:
            return
        has_ended = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if session.shouldfail or not has_ended:
            self.watcher.ledger.stopped = _STOPPED
        self._conclude(has_failed=session.exitstatus != pytest.ExitCode.OK)
        if self._fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def _fails(self) -> bool:
        return bool(self.failure or (self.report and self.report.fails()))

    def _conclude(self, has_failed: bool) -> None:
        format_, watcher = self.config.option.opgen_format, self.watcher
        try:
            try:
                watcher.finish(has_failed)
            finally:
                prove = bool(self.output) and shows_reproducers(format_)
                self.report = watcher.judge.report(watcher.ledger, prove)
                if self.output:
                    self.output.write(
                        render(self.report, format_).encode(errors="backslashreplace")
                    )
            self.report.require_no_own_fault()
        except (OpgenError, OSError) as error:
            self.failure = str(error)

    def _exit(self, leave: Callable[[int], NoReturn], process: int, status: int) -> NoReturn:
        """Stands in for `os._exit`, by which a suite may skip its teardown."""
        try:
            if os.getpid() == process and not self.config.option.collectonly:
                if not self.report and not self.failure:
                    self.watcher.ledger.stopped = _STOPPED
                    self._conclude(has_failed=True)
                status = status or int(self._fails)
                if capture := self.config.pluginmanager.get_plugin("capturemanager"):
                    capture.suspend(in_=False)
                if reporter := self.config.pluginmanager.get_plugin("terminalreporter"):
                    self.pytest_terminal_summary(reporter)
                    sys.stdout.flush()
        finally:
            leave(status)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._is_shown or not (self.report or self.failure):
            return
        self._is_shown = True
        terminalreporter.section("opgen", red=self._fails)
        if self.report:
            terminalreporter.write(render(self.report, "text", colour=terminalreporter.hasmarkup))
        if self.failure:
            terminalreporter.write_line(f"opgen: error: {self.failure}", red=True)
