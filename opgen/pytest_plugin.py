"""`pytest --opgen`. pytest loads this wherever opgen is installed, so it only adds options."""

# pytest 6 has no `pytest.Parser`, so the annotations must not be evaluated.
from __future__ import annotations

import sys
from contextlib import nullcontext
from typing import Any

import pytest

from opgen.emulator.gpus import DEFAULT_GPU, DEVICES, GPUS


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opgen", "checking ops against their schemas").addoption
    add("--opgen", action="store_true", help="Check each op that the tests call.")
    add(
        "--opgen-namespace",
        action="append",
        default=[],
        metavar="NAMESPACE",
        help="Only the ops of this namespace. Repeatable.",
    )
    add("--opgen-record", metavar="FILE", help="Save a few calls of each op, for lint --samples.")
    add("--opgen-output", metavar="FILE", help="Write the report to this file as well.")
    add(
        "--opgen-format",
        choices=("text", "json", "github", "sarif"),
        default="text",
        help="The format of that file. Default: text.",
    )
    add(
        "--opgen-device",
        choices=DEVICES,
        help="With `emulated`, the tests get a CUDA device with no GPU. Default: the settings'.",
    )
    add(
        "--opgen-gpu",
        type=str.upper,
        choices=list(GPUS),
        help=f"What the emulated device claims to be. Default: {DEFAULT_GPU}.",
    )
    add(
        "--opgen-extension",
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="Build this C++ or CUDA file, or folder, for the emulated device, as NAME.",
    )


def _is_asked_for(option: Any) -> bool:
    names = ("opgen", "opgen_namespace", "opgen_record", "opgen_output", "opgen_device")
    return any(getattr(option, name) for name in (*names, "opgen_extension"))


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may look for a GPU as it is imported, so the device comes first."""
    option = early_config.known_args_namespace
    if not _is_asked_for(option) or not hasattr(pytest, "Config"):
        return
    from opgen.errors import OpgenError
    from opgen.watching.device import set_up_device

    capture = early_config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        try:
            asked = option.opgen_device, option.opgen_gpu, tuple(option.opgen_extension)
            set_up_device(*asked, early_config.rootpath)
        except OpgenError as error:
            print(f"opgen: error: {error}", file=sys.stderr)
            sys.exit(2)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_opgen: under --opgen, leave this test unwatched")
    if not _is_asked_for(config.option):
        return
    if not hasattr(pytest, "Config"):
        raise pytest.UsageError(f"opgen: --opgen needs pytest 7 or later, not {pytest.__version__}")
    from opgen.errors import OpgenError
    from opgen.watching.pytest_session import WatchedSession

    try:
        config.pluginmanager.register(WatchedSession(config), "opgen-session")
    except OpgenError as error:
        raise pytest.UsageError(f"opgen: {error}") from None
