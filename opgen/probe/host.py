"""Run a function in a process group of its own, of which nothing outlives the caller."""

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from opgen.errors import OpgenError

T = TypeVar("T")
Notify = Callable[[Any], None]

_ENVIRONMENT = {
    # A forked child has none of its parent's threads, so no library may start a pool.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Nor may it use a CUDA context that was made before the fork, as this check would make one.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # A kernel that uses torch.compile would compile again for each of hundreds of inputs.
    "TORCHDYNAMO_DISABLE": "1",
}


def in_host(work: Callable[[Path, Notify], T], on_notice: Notify) -> T:
    """`work` gets an empty folder, and a function whose argument reaches `on_notice`."""
    if not hasattr(os, "fork"):
        raise OpgenError("running kernels needs Linux or macOS; --static works everywhere")
    sys.stdout.flush()
    sys.stderr.flush()
    with tempfile.TemporaryDirectory(prefix="opgen-", ignore_cleanup_errors=True) as scratch:
        ours, theirs = Pipe()
        lifeline = os.pipe()
        if not (pid := os.fork()):
            ours.close()
            _serve(work, theirs, lifeline, Path(scratch))
        theirs.close()
        try:
            while True:
                kind, body = ours.recv()
                if kind == "error":
                    raise OpgenError(body)
                if kind == "result":
                    result: T = body
                    return result
                on_notice(body)
        except EOFError:
            said = Path(scratch, "output").read_text(errors="replace")[-2000:].strip()
            raise OpgenError(
                f"the process died while it loaded the kernels\n{said}".strip()
            ) from None
        finally:
            for kill in (os.killpg, os.kill):
                with suppress(OSError):
                    kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            for end in lifeline:
                os.close(end)


def _serve(
    work: Callable[[Path, Notify], Any],
    parent: Connection,
    lifeline: tuple[int, int],
    scratch: Path,
) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(scratch / "output", os.O_WRONLY | os.O_CREAT)
        for stream in (1, 2):
            os.dup2(output, stream)
        os.close(lifeline[1])
        if not os.fork():
            # The pipe ends when the caller does, even if it was killed outright.
            parent.close()
            os.read(lifeline[0], 1)
            os.killpg(0, signal.SIGKILL)
        os.environ.update(_ENVIRONMENT)
        (folder := scratch / "work").mkdir()
        parent.send(("result", work(folder, lambda notice: parent.send(("notice", notice)))))
    except OpgenError as error:
        parent.send(("error", str(error)))
    except Exception:
        parent.send(("error", f"opgen itself failed:\n{traceback.format_exc()}"))
    finally:
        os._exit(0)
