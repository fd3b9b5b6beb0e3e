"""The host: the process that loads the user's libraries. Nothing under it outlives the caller."""

import multiprocessing
import os
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self

from opgen.executor import heap, loading
from opgen.executor.process import can_fork
from opgen.executor.worker import Work, Worker, gather
from opgen.runtime.places import SCRATCH_VARIABLE, scratch_folder
from opgen.targets.imports import time_to_import

# A forked child has none of its parent's threads, so no library may start a pool.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_ENVIRONMENT = ONE_THREAD | {
    # Nor may it use a CUDA context that was made before the fork, as this check would make one.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # A kernel that uses torch.compile would compile again for each of hundreds of inputs.
    "TORCHDYNAMO_DISABLE": "1",
    # torch's default follows the variable `CI`, and a report must be the same there as anywhere.
    "TORCHINDUCTOR_ERROR_ON_CUSTOM_OP_ALIASING": "0",
    # A stack trace would otherwise start a process for each frame.
    "TORCH_DISABLE_ADDR2LINE": "1",
}


class Host:
    """It starts when it is first given work. `folder` is an empty one, for kernels to run in.

    With `stack_traces`, torch's exceptions say which check raised them. That costs milliseconds.
    """

    def __init__(self, timeout: float, stack_traces: bool = True) -> None:
        self._scratch = scratch_folder()
        self.folder = Path(self._scratch.name, "work")
        self.folder.mkdir()
        environment = _ENVIRONMENT | {"TORCH_SHOW_CPP_STACKTRACES": str(int(stack_traces))}
        environment[SCRATCH_VARIABLE] = self._scratch.name
        prepare = partial(_lead_a_group, environment)
        self._worker = Worker(self.folder.with_name("output"), time_to_import(timeout), prepare)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._worker.child and hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._worker.child.pid, signal.SIGKILL)
        self._worker.stop()
        self._scratch.cleanup()

    def call(self, work: Work, *arguments: Any, deadline: float = inf) -> Iterator[Any]:
        """Yield what `work` yields in the host. Raises `TimeoutError` at `deadline`."""
        self._worker.submit(work, *arguments)
        while self._worker.is_busy:
            if time.monotonic() > deadline:
                raise TimeoutError
            yield from gather([self._worker])


def _lead_a_group(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    heap.collect_seldom()
    loading.ignore_bytecode()
    if hasattr(os, "setsid"):
        os.setsid()
    caller = multiprocessing.parent_process()
    if can_fork() and caller and not os.fork():
        # The caller's sentinel ends when the caller does, even if that was killed outright.
        os.closerange(3, caller.sentinel)
        os.closerange(caller.sentinel + 1, os.sysconf("SC_OPEN_MAX"))
        caller.join()
        group = os.getpgrp()
        os.setpgid(0, 0)
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        shutil.rmtree(environment[SCRATCH_VARIABLE], ignore_errors=True)
        os._exit(0)
