"""Examine many ops in parallel. This runs in the host, and in the workers that it starts."""

import gc
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from opgen.effects import OpResult
from opgen.errors import OpgenError
from opgen.executor.execution import InternalError, Settings
from opgen.executor.harness import in_one_line
from opgen.executor.process import survives_fork
from opgen.executor.sandbox import Sandbox
from opgen.executor.worker import Worker, gather
from opgen.fuzz.budget import CUDA, DERIVED_CUDA
from opgen.fuzz.cache import Cache, replay
from opgen.fuzz.cuda import with_cuda
from opgen.fuzz.examine import Examination, Guidance, examine
from opgen.sources.hints.model import KernelHints
from opgen.targets.base import LoadedOp, Target
from opgen.targets.binding import UnboundError
from opgen.targets.imports import time_to_import
from opgen.targets.samples import case_of, read_samples


@dataclass(frozen=True)
class Task:
    """One op to examine. `names` are those under which a sample may give it."""

    target: Target
    names: tuple[str, ...] = ()
    guidance: Guidance = field(default_factory=Guidance)


class Examined(NamedTuple):
    key: int
    examination: Examination
    seconds: float


@dataclass(frozen=True)
class Sweep:
    """`folder` is where kernels run.

    `always_forks` is for ops that no other process could load.
    """

    settings: Settings
    folder: Path
    samples: tuple[Path, ...] = ()
    jobs: int = 1
    cache: Cache | None = None
    always_forks: bool = False

    def run(self, batches: Sequence[dict[int, Task]]) -> Iterator[Examined]:
        """Each batch gets a new worker, so that no result depends on the number of jobs."""
        # Or the collector of each child would copy every page that holds an object.
        gc.freeze()
        output, limit = self.folder.with_name("output"), time_to_import(self.settings.timeout)
        waiting, workers = (
            list(reversed(batches)),
            [Worker(output, limit) for _ in range(self.jobs)],
        )
        while waiting or any(worker.is_busy for worker in workers):
            for worker in (worker for worker in workers if not worker.is_busy):
                worker.stop()
                if waiting:
                    worker.submit(self.run_batch, waiting.pop())
            yield from gather(workers)
        for worker in workers:
            worker.stop()

    def run_batch(self, batch: dict[int, Task]) -> Iterator[Examined]:
        # All are loaded first, so that the sandbox inherits them.
        loaded = {key: _load(task.target) for key, task in batch.items()}
        # A module may start CUDA as it loads, and a process forked after that cannot use it.
        uses_gpu = any(isinstance(op, LoadedOp) and op.uses_gpu for op in loaded.values())
        forks = self.always_forks or (survives_fork() and not uses_gpu)
        examined: dict[str, Examination] = {}
        with Sandbox(self.settings, self.folder, forks, bool(self.cache)) as sandbox:
            for key, op in loaded.items():
                if isinstance(op, Examination):
                    yield Examined(key, op, 0.0)
                    continue
                start = time.monotonic()
                twin = examined.get(op.twin.schema.full_name) if op.twin else None
                found = examined[op.schema.full_name] = self._examine(op, batch[key], twin, sandbox)
                yield Examined(key, found, time.monotonic() - start)

    def _examine(
        self, op: LoadedOp, task: Task, twin: Examination | None, sandbox: Sandbox
    ) -> Examination:
        """`twin` is what came of its functional form, which has done the search for both."""
        given = (
            sample for name in task.names for sample in read_samples(self.samples).get(name, ())
        )
        samples = [
            *task.guidance.samples,
            *(case_of(op.backend, op.schema, each) for each in given),
        ]
        hints = op.hints if task.guidance.hints == KernelHints() else task.guidance.hints
        borrowed = [*(twin.lend(op.domain.names) if twin else ()), *task.guidance.borrowed]
        guidance = replace(task.guidance, samples=samples, borrowed=borrowed, hints=hints)
        try:
            found = self._on_one_kernel(op, task.target, guidance, sandbox)
            return self._with_cuda(op, found, guidance, sandbox) if op.cuda else found
        except OpgenError:
            raise
        except Exception as error:  # One op is not worth the run, which still ends with status 2.
            sandbox.restart()
            return _failure(error)

    def _on_one_kernel(
        self, op: LoadedOp, target: Target, guidance: Guidance, sandbox: Sandbox
    ) -> Examination:
        def replayed(found: Examination) -> tuple[bytes, set[str]]:
            # PyTorch's own ops keep no state, and are too many for a process each.
            if not op.is_builtin:
                sandbox.restart()
            sandbox.select(target)
            sandbox.take_files()
            return replay(found.corpus, sandbox), sandbox.take_files()

        cache, key = self.cache, f"{target.fingerprint()} {guidance}" if self.cache else ""
        if cache and (stored := cache.get(key)):
            if cache.holds(stored, *replayed(found := stored.examination)):
                return replace(found, result=replace(found.result, is_cached=True), corpus=())
            sandbox.restart()
        found = self._afresh(op, target, guidance, sandbox)
        if cache and found.corpus:
            searched = sandbox.take_files()
            outcome, files = replayed(found)
            cache.put(key, found, outcome, files | searched)
        return replace(found, corpus=())

    def _afresh(
        self, op: LoadedOp, target: Target, guidance: Guidance, sandbox: Sandbox
    ) -> Examination:
        """An earlier op may have corrupted the process, so a doubt is settled in a new one."""
        is_shared = sandbox.is_running
        sandbox.select(target, keeps_prover=op.is_builtin)
        found = examine(op, sandbox, self.settings, guidance)
        if is_shared and found.is_in_doubt:
            sandbox.restart()
            return examine(op, sandbox, self.settings, guidance)
        return found

    def _with_cuda(
        self, op: LoadedOp, found: Examination, guidance: Guidance, sandbox: Sandbox
    ) -> Examination:
        assert op.cuda
        kernel = None
        if op.on_cuda and not found.result.reason:
            budget = DERIVED_CUDA if op.cuda.is_derived else CUDA
            guidance = replace(guidance, borrowed=found.accepted, budget=budget)
            kernel = self._on_one_kernel(op.on_cuda.load(), op.on_cuda, guidance, sandbox)
        return with_cuda(found, op.cuda, kernel)


def _load(target: Target) -> LoadedOp | Examination:
    try:
        return target.load()
    except UnboundError as error:
        return Examination(OpResult(reason=str(error)))
    except OpgenError:
        raise
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> Examination:
    said = str(error) if isinstance(error, InternalError) else in_one_line(error)
    result = OpResult(reason=f"opgen itself failed on it: {said}", is_internal_error=True)
    return Examination(result)
