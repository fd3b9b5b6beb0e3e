"""Examine many ops in parallel. This runs in the host, which has loaded the user's libraries."""

import gc
import multiprocessing
import re
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple, Protocol

from opgen.backends.base import Backend
from opgen.errors import OWN_FAULT, OpgenError
from opgen.probe.case import Case
from opgen.probe.effects import Observations
from opgen.probe.sandbox import Sandbox
from opgen.sources.op import Op
from opgen.targets.binding import UnboundError

# Ops share a process in batches, to save forks. The batches depend on nothing but the list of ops,
# so that the report is the same for any number of jobs.
_LARGEST_BATCH = 16
_OPS_BEFORE_SHARING = 100

# A traceback's frame, the lines that quote it, and the exception that follows the last frame.
_RAISED = re.compile(r'^  File "(.*)", line (\d+).*\n(?:(?!  File) .*\n)*(\S.*)', re.MULTILINE)


class Target(Protocol):
    @property
    def backend(self) -> Backend: ...

    def enrol(self, op: Op, sandbox: Sandbox) -> None:
        """Make the op's kernels subjects of the sandbox, or raise UnboundError."""

    def examine(self, op: Op, sandbox: Sandbox, samples: Sequence[Case]) -> Observations: ...


class Task(NamedTuple):
    op: Op
    target: Target
    samples: Sequence[Case]


@dataclass(frozen=True)
class Sweep:
    tasks: Sequence[Task]
    seed: int
    timeout: float

    def run(self, jobs: int, progress: Callable[[int], None]) -> list[Observations]:
        count = len(self.tasks)
        size = min(1 + count // _OPS_BEFORE_SHARING, _LARGEST_BATCH)
        batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        # Or the collector of each child would copy every page that holds an object.
        gc.freeze()
        workers, fork = max(min(jobs, len(batches)), 1), multiprocessing.get_context("fork")
        with ProcessPoolExecutor(workers, fork, _inherited.append, (self,)) as pool:
            futures = [pool.submit(_run_batch, batch) for batch in batches]
            done = 0
            try:
                for future in as_completed(futures):
                    done += len(future.result())
                    progress(done)
            except BrokenProcessPool:
                raise OpgenError("a worker died while it loaded the kernels") from None
        return [seen for future in futures for seen in future.result()]

    def run_batch(self, batch: range) -> list[Observations]:
        found: dict[int, Observations] = {}
        with Sandbox({}, self.seed, self.timeout) as sandbox:
            for index in batch:
                op, target, _ = self.tasks[index]
                try:
                    target.enrol(op, sandbox)
                except UnboundError as error:
                    found[index] = Observations(reason=str(error))
                except Exception as error:
                    found[index] = _own_fault(error)
            for index in (index for index in batch if index not in found):
                op, target, samples = self.tasks[index]
                try:
                    found[index] = target.examine(op, sandbox, samples)
                except Exception as error:  # One op is not worth the run.
                    found[index] = _own_fault(error)
                    sandbox.stop()
        return [found[index] for index in batch]


def _own_fault(error: Exception) -> Observations:
    """In one line. A sandbox's exception has in its message the traceback that matters."""
    said, place = repr(error), ""
    if raised := _RAISED.findall("".join(traceback.format_exception(error))):
        path, line, said = raised[-1]
        place = f" ({Path(path).name}:{line})"
    return Observations(reason=f"{OWN_FAULT}: {shorten(said, 200, placeholder=' ...')}{place}")


# A worker gets its sweep through the fork, since live kernels cannot be pickled.
_inherited: list[Sweep] = []


def _run_batch(batch: range) -> list[Observations]:
    return _inherited[0].run_batch(batch)
