"""A supervised child process that runs generator functions, and sends back what they yield."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from opgen.emulator.extension import jit
from opgen.errors import OpgenError
from opgen.executor.process import Child, can_fork, describe_exit, silence
from opgen.targets import imports

Work = Callable[..., Iterator[Any]]

_POLL_SECONDS = 0.1
_LONGEST_OUTPUT = 2000


class _Message(Enum):
    ITEM = auto()
    IMPORTING = auto()
    BUILDING = auto()
    ERROR = auto()
    DONE = auto()


class Worker:
    """It is started by its first piece of work, which need not be picklable if it can be forked.

    What it prints goes to the file `output`. An import of the user's code may take `time_to_import`
    seconds. `prepare` is called in it before all else.
    """

    def __init__(
        self, output: Path, time_to_import: float, prepare: Callable[[], None] | None = None
    ) -> None:
        self.output, self.time_to_import, self.prepare = output, time_to_import, prepare
        self.child: Child | None = None
        self.is_busy = False
        self._importing: tuple[str, float] | None = None
        self._is_building = False

    def submit(self, work: Work, *arguments: Any) -> None:
        self.is_busy = True
        if self.child:
            self.child.connection.send((work, arguments))
        else:
            self.child = Child(
                _serve, self.output, self.prepare, (work, arguments), fork=can_fork()
            )

    def stop(self) -> None:
        if child := self.child:
            self.child = None
            child.stop()

    def _receive(self) -> Iterator[Any]:
        assert self.child
        try:
            kind, body = self.child.connection.recv()
        except (EOFError, ConnectionError):
            said = self.output.read_text(errors="replace")[-_LONGEST_OUTPUT:].strip()
            what = self._importing[0] if self._importing else "the kernels"
            how = describe_exit(self.child.wait())
            raise OpgenError(
                f"the process died while it loaded {what}: it {how}\n{said}".strip()
            ) from None
        if kind is _Message.ERROR:
            raise OpgenError(body)
        if kind is _Message.IMPORTING:
            self._importing = body and (body, time.monotonic() + self.time_to_import)
        elif kind is _Message.BUILDING:
            self._is_building = body
        elif kind is _Message.DONE:
            self.is_busy = False
        else:
            yield body

    def _check_deadline(self) -> None:
        if self._importing and self._is_building:
            self._importing = self._importing[0], time.monotonic() + self.time_to_import
        elif self._importing and time.monotonic() > self._importing[1]:
            limit = f"{self.time_to_import:g} s (see --timeout)"
            raise OpgenError(
                f"cannot import {self._importing[0]}: it did not finish within {limit}"
            )


def gather(workers: Sequence[Worker]) -> Iterator[Any]:
    """Wait a moment, and yield whatever the workers have sent."""
    busy = {
        worker.child.connection: worker for worker in workers if worker.child and worker.is_busy
    }
    ready = wait(list(busy), _POLL_SECONDS)
    for connection, worker in busy.items():
        if connection in ready:
            yield from worker._receive()
        else:
            worker._check_deadline()


def _serve(
    connection: Connection,
    output: Path,
    prepare: Callable[[], None] | None,
    request: tuple[Work, Any],
) -> None:
    silence(str(output))
    if prepare:
        prepare()
    imports.supervisor = lambda name: connection.send((_Message.IMPORTING, name))
    jit.untimed = partial(_building, connection)
    while True:
        work, arguments = request
        try:
            for item in work(*arguments):
                connection.send((_Message.ITEM, item))
            connection.send((_Message.DONE, None))
        except OpgenError as error:
            connection.send((_Message.ERROR, str(error)))
        except Exception:
            connection.send((_Message.ERROR, f"opgen itself failed:\n{traceback.format_exc()}"))
        request = connection.recv()


@contextmanager
def _building(connection: Connection) -> Iterator[None]:
    connection.send((_Message.BUILDING, True))
    try:
        yield
    finally:
        connection.send((_Message.BUILDING, False))
