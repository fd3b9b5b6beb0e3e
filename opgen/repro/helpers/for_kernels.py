"""Helpers that look into the call of a Python kernel. The detectors call these too."""

import contextlib
import sys
from collections.abc import Callable
from typing import Any


def kernel_parameters(op: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """The op, made to return what its Python kernel is given, by parameter, and not to run it."""

    def call(*args: Any, **kwargs: Any) -> dict[str, Any]:
        received: dict[str, Any] = {}

        def on_entry(frame: Any, event: str, argument: object) -> None:
            package, code = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code
            if event == "call" and package not in ("torch", *sys.stdlib_module_names):
                names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                received.update({name: frame.f_locals[name] for name in names})
                raise InterruptedError

        with contextlib.suppress(InterruptedError, TypeError):
            sys.setprofile(on_entry)
            try:
                op(*args, **kwargs)
            finally:
                sys.setprofile(None)
        return received

    return call
