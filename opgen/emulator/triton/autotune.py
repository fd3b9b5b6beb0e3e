"""Takes the place of Triton's autotuner, since any configuration may win on a GPU."""

from collections.abc import Callable
from typing import Any

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner

from opgen.emulator import journal, tuning
from opgen.emulator.torch_device.waits import calling_line

_run = Autotuner.run


class _Decided(dict[Any, Any]):
    """A cache of results in which every key has the same winner."""

    def __init__(self, winner: Any) -> None:
        self._winner = winner

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: Any) -> Any:
        return self._winner


def install() -> None:
    Autotuner.run = _run_chosen
    Autotuner.check_disk_cache = _skip_disk_cache


def _skip_disk_cache(tuner: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> bool:
    """A real GPU would trust the times that a subclass measured here."""
    benchmark()
    return False


def _run_chosen(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
    if len(tuner.configs) == 1:
        return _run(tuner, *arguments, **keywords)
    named = tuner.nargs = dict(zip(tuner.arg_names, arguments, strict=False))
    configs = tuner.prune_configs(keywords)
    distinct = _distinct(configs, tuner.arg_names)
    first = tuning.choice().winner % len(distinct)
    *preferred, last = distinct[first:] + distinct[:first]
    is_timed = tuning.choice().is_timed and len(configs) > 1

    def run(config: Any) -> Any:
        if is_timed:
            _time(tuner, config, arguments, {**named, **keywords}, keywords)
        cache, tuner.cache = tuner.cache, _Decided(config)
        try:
            result = _run(tuner, *arguments, **keywords)
        finally:
            tuner.cache = cache
        if len(configs) > 1:
            spelled = ", ".join(f"{name}={value}" for name, value in config.kwargs.items())
            name = tuner.base_fn.__name__
            journal.tuned(journal.Tuning(name, len(distinct), spelled, calling_line()))
        return result

    for config in preferred:
        try:
            return run(config)
        except CompileTimeAssertionFailure:
            # The real tuner passes over a configuration that the kernel refuses.
            continue
    return run(last)


def _distinct(configs: list[Any], parameters: list[str]) -> list[Any]:
    """A setting such as `num_warps` changes no result here, unless the kernel takes it."""
    found: dict[str, Any] = {}
    for config in configs:
        passed = {name: x for name, x in config.all_kwargs().items() if name in parameters}
        found.setdefault(repr((config.kwargs, passed, config.pre_hook)), config)
    return list(found.values())


def _time(
    tuner: Any, config: Any, arguments: Any, named: dict[str, Any], keywords: dict[str, Any]
) -> None:
    """What timing does to memory. One run stands for the many that a GPU makes."""
    everything = {**named, **config.all_kwargs()}
    if config.pre_hook:
        config.pre_hook(everything)
    tuner.pre_hook(everything)
    tuner.fn.run(*arguments, **keywords, **config.all_kwargs())
    tuner.post_hook(everything, exception=None)
    tuner.pre_hook(everything, reset_only=True)
