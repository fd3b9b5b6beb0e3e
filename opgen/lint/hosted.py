"""The part of a lint run that happens in the host, before any op is examined."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from opgen.backends.numpy_backend import load_dtypes
from opgen.detectors.compiler.compiled import warm_up
from opgen.emulator.faults import UnavailableError
from opgen.errors import OpgenError
from opgen.executor import loading
from opgen.executor.host import Host
from opgen.fuzz.sweep import Sweep
from opgen.runtime.cuda.toolchain import load_nvrtc
from opgen.sources.op import Op
from opgen.sources.spelling import did_you_mean
from opgen.targets import imports
from opgen.targets.project_target import require_cupy_device
from opgen.targets.samples import read_samples
from opgen.targets.torch_target import TorchLibrary, loaded


def load(
    library: TorchLibrary,
    sweep: Sweep,
    lists_ops: bool,
    known: Sequence[tuple[str, str]],
    functions: tuple[imports.FunctionGlob, ...],
) -> Iterator[list[Op]]:
    """Load what every worker needs. Yields the live ops.

    `known` has the two spellings of each op that a sample may be for, if the files tell.
    """
    if sweep.cache:
        loading.note_opened_files()
    if library.namespaces or library.emulated_gpu:
        loaded(library)
        warm_up(sweep.settings.kinds, has_custom_ops=not library.is_builtin)
    elif not functions:
        load_dtypes()  # Here, or each worker would.
        if library.device == "cuda":
            with Host(sweep.settings.timeout) as apart:
                list(apart.call(_require_cupy_device))
    for named in library.imports:
        imports.load(named)
    live = library.live_ops() if lists_ops else []
    if functions:
        from opgen.lint.functions import listed

        live += listed(library, functions, sweep.samples)
    _require_known(sweep.samples, known or [(op.name, op.schema.full_name) for op in live])
    yield live


def load_cuda_tools() -> Iterator[None]:
    """Load what compiles and runs a project's CUDA source, or each worker would."""
    import_module("opgen.emulator.cupy.library")
    with suppress(UnavailableError):  # Each op that needs it says so.
        load_nvrtc()
    yield None


def applied(checked: Any, sweep: Sweep) -> Iterator[Any]:
    """As `functions.applied`, whose module imports torch."""
    from opgen.lint import functions

    return functions.applied(checked, sweep)


def _require_cupy_device() -> Iterator[None]:
    require_cupy_device()
    yield None


def _require_known(paths: tuple[Path, ...], known: Sequence[tuple[str, str]]) -> None:
    spellings = {name for names in known for name in names}
    namespaces = {name.rpartition("::")[0] for name in spellings}
    for name, given in read_samples(paths).items():
        # A recording has every op that the program called, linted or not.
        written = [sample for sample in given if sample.source]
        if written and name not in spellings and name.rpartition("::")[0] in namespaces:
            hint = did_you_mean(name, spellings)
            raise OpgenError(f"{written[0].origin}: there is no op `{name}`{hint}")
