"""Turns the emulated device on for a watched program, before any of the program's code runs."""

import sys
from pathlib import Path

from opgen.emulator import torch_device
from opgen.emulator.gpus import EMULATED
from opgen.lint.request import Request
from opgen.sources.project import find_project


def set_up_device(
    device: str | None, gpu: str | None, extensions: tuple[str, ...], folder: Path
) -> None:
    """What is None is left to the settings of the project in `folder`."""
    asked = Request(device=device, gpu=gpu, extensions=extensions).with_settings(
        find_project(folder)
    )
    if asked.device == EMULATED:
        torch_device.enable(asked.gpu)
    for extension in asked.all_extensions():
        from opgen.emulator.extension.loading import load_extension

        for note in load_extension(extension).notes():
            print(f"opgen: {note}", file=sys.stderr)
